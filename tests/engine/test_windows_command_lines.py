"""On Windows, make is an MSYS program. It must read the arguments that it was given."""

import shutil
import subprocess
import tempfile

import pytest

from stanreg.core.errors import CompileError, ToolchainError
from stanreg.engine import toolchain
from stanreg.engine.cmdstan import cache
from stanreg.engine.cmdstan.build import Builder

CODE = "parameters { real x; }"


def msys_words(line):
    """How MSYS splits the command line of a program that Windows starts.

    Both kinds of quote open a quotation anywhere in a word, also after a backslash. Only within double quotes does
    a backslash protect the next character. A quotation that is never closed runs to the end of the line.
    """
    words = [""]
    quote = None
    characters = iter(line)
    for character in characters:
        if quote == '"' and character == "\\":
            following = next(characters, "")
            words[-1] += following if following in '"\\' else character + following
        elif character == quote:
            quote = None
        elif quote is None and character in "\"'":
            quote = character
        elif quote is None and character.isspace():
            words.append("")
        else:
            words[-1] += character
    return [word for word in words if word]


def through_windows(arguments):
    return msys_words(subprocess.list2cmdline(arguments))


@pytest.mark.parametrize("argument", ['LDLIBS="$$BUILD/main.o"', "C:/Users/O'Brien/rules"])
def test_a_quote_in_an_argument_swallows_the_target(argument):
    assert "target" not in through_windows([argument, "target"])


def test_plain_words_and_spaces_survive():
    arguments = ["A=b c", "STANCFLAGS+=--O1", "C:/x/model.exe"]
    assert through_windows(arguments) == arguments


@pytest.fixture
def make(fake, monkeypatch):
    """A script in make's place, which runs the file `before` and then make itself."""
    script = fake.root / "tools" / "make"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\n. "$FAKE/before"\nexec {shutil.which("make")} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent), prepend=":")
    return fake.root / "before"


def test_every_argument_is_a_plain_word_whatever_the_users_name(fake, make, monkeypatch):
    make.write_text('printf "%s\\t" "$@" >> "$FAKE/make.log"; echo >> "$FAKE/make.log"')
    # conda's settings for TBB hold quotes and variables, as do Clang's for the idle functions.
    prefix = fake.root / "Seán O'Brien (work)"
    (prefix / "conda-meta").mkdir(parents=True)
    home = shutil.copytree(fake.home, prefix / "bin/cmdstan")
    shutil.copy(home / "compiler", prefix / "bin/clang++")
    (home / "make/local").write_text("TBB_LIB=/elsewhere/lib\n")
    monkeypatch.setenv("CMDSTAN", str(home))
    monkeypatch.setattr(tempfile, "tempdir", str(prefix))
    started = []

    class Recording(subprocess.Popen):
        def __init__(self, command, **options):
            started.extend(map(str, command[1:]))
            super().__init__(command, **options)

    monkeypatch.setattr(subprocess, "Popen", Recording)
    builder = Builder(toolchain.require(), threads=True)
    builder.executable(CODE)
    builder.executable("second", optimise=False)

    calls = [line.split("\t")[:-1] for line in (fake.root / "make.log").read_text().splitlines()]
    assert len(calls) == 4  # The main program, the header and two programs.
    for arguments in calls:
        assert through_windows(arguments) == arguments
        assert not set("".join(arguments)) & set(
            "\"'$\\ *?[](){}~@"
        )  # MSYS also expands patterns and @files.
    assert not set("".join(started)) & set("\"'$")
    assert f"-include {fake.cache}/builds" in fake.calls("model.hpp")[-1]


@pytest.mark.parametrize("goal", ["stanreg-main", "stanreg-header", "/model"])
def test_a_make_that_makes_nothing_is_no_full_disk(fake, make, goal):
    make.write_text(f'case "$*" in *{goal}) echo "CmdStan help"; exit 0;; esac')
    builder = Builder(toolchain.require())
    with pytest.raises(CompileError, match=r"did not make.*STANREG_BACKEND=stanli") as raised:
        builder.header()
        builder.executable(CODE)
    assert "space" not in str(raised.value)


def test_a_file_that_vanishes_is_no_full_disk(fake):
    with (
        pytest.raises(ToolchainError, match=r"No such file.*stanli") as raised,
        cache.making(fake.cache / "x"),
    ):
        cache.publish(fake.cache / "absent", fake.cache / "x")
    assert "space" not in str(raised.value)
