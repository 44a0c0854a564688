"""macOS, Windows and other machines, as far as Linux can stand in for them."""

import builtins
import io
import os
import platform
import shutil
import subprocess
import sys

import pytest

from stanreg.core.cores import available_cores
from stanreg.core.errors import SamplingError, ToolchainError
from stanreg.engine import toolchain
from stanreg.engine.cmdstan import install
from stanreg.engine.cmdstan.build import Builder
from stanreg.engine.cmdstan.installation import inspect
from stanreg.engine.job import Job, Settings
from stanreg.engine.run import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the real systems need no stand-in")
CODE = "parameters { real x; } model { x ~ std_normal(); }"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def pretend(monkeypatch, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)


@pytest.fixture(scope="module")
def real():
    return toolchain.require()


@pytest.fixture
def conda(real, fake, monkeypatch):
    """Makes a conda prefix at an awkward path, with CmdStan's real makefiles and the fake compiler."""

    def make(home, compiler, local):
        prefix = fake.root / "my env, $HOME"
        (prefix / "conda-meta").mkdir(parents=True)
        home = shutil.copytree(fake.home, prefix / home)
        shutil.copy(real.home / "makefile", home)
        for folder in ("make", "stan/lib/stan_math/make"):
            shutil.copytree(real.home / folder, home / folder, dirs_exist_ok=True)
        (home / "src/cmdstan/main.d").touch()
        # No libraries are built here.
        (home / "make/local").write_text(f"SUNDIALS_TARGETS=makefile\nLINK.cpp=$(CXX) $(LDFLAGS)\n{local}")
        script(home / "bin/stanc", 'for word; do case $word in --o=*) touch "${word#*=}";; esac; done')
        # make also asks the compiler about itself. Each argument is logged in brackets.
        questions = 'case "$*" in *-dump*) echo 14.1; exit;; *-dM*) exit;; esac'
        log = 'printf "[%s]" "$@" >> "$FAKE/compiler.log"; echo >> "$FAKE/compiler.log"'
        output = 'while [ "$1" != -o ]; do shift; done; touch "$2"'
        script(prefix / compiler, f"{questions}\n{log}\n{output}")
        monkeypatch.setenv("CMDSTAN", str(home))
        return prefix

    return make


@pytest.mark.cmdstan
def test_windows_links_cmdstans_own_tbb(conda, fake, monkeypatch):
    # As conda-forge's recipe, but for the suffix of programs, which cmdstanpy takes from the real system.
    local = "TBB_CXX_TYPE=gcc\nPRECOMPILED_HEADERS=false\noverride EXE=\nTBB_BIN=tbb\n"
    prefix = conda("Library/bin/cmdstan", "Library/bin/x86_64-w64-mingw32-g++.exe", local)
    for name in ("tbb-make-check", "tbb.def", "tbb.dll"):
        script(prefix / "Library/bin/cmdstan/tbb" / name, "")
    script(prefix / "Library/usr/bin/where", "echo tbb.dll")
    script(prefix / "Library/usr/bin/findstr", 'grep "$@"')
    (prefix / "Library/usr/bin/sh.exe").symlink_to("/bin/sh")
    pretend(monkeypatch, "Windows", "AMD64")
    monkeypatch.setenv("OS", "Windows_NT")
    builder = Builder(toolchain.require())
    builder.header()
    assert builder.executable(CODE).exists()
    header, compiled, link = fake.calls()
    assert "[-D_USE_MATH_DEFINES]" in header and "[-m64]" in compiled and "-march" not in compiled
    assert "[tbb/tbb.dll]" in link and "dtags" not in link and "rpath" not in link


@pytest.mark.cmdstan
def test_a_conda_prefix_may_have_any_name(conda, fake):
    prefix = conda("bin/cmdstan", "bin/clang++", "TBB_INC=/elsewhere/include\nTBB_LIB=/elsewhere/lib\n")
    Builder(toolchain.require()).executable(CODE)
    assert f"[-I][{prefix}/include]" in fake.calls()[1]
    assert f"[-rpath][-Xlinker][{prefix}/lib][--no-default-config]" in fake.calls()[2]
    assert not fake.calls("elsewhere")


def test_windows_finds_rtools(fake, monkeypatch):
    tools = fake.root / "rtools44"
    compiler = script(tools / "x86_64-w64-mingw32.static.posix/bin/g++", "")
    make = script(tools / "usr/bin/make", "")
    for program in (compiler, make):
        shutil.copy(program, f"{program}.exe")
    (fake.home / "make/local").unlink()
    pretend(monkeypatch, "Windows", "AMD64")
    monkeypatch.setenv("CMDSTAN_TOOLCHAIN", str(tools))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    found = inspect(fake.home)
    assert (found.compiler, found.make) == (compiler, make)


def test_a_crash_on_windows_is_told_from_a_failure(fake, monkeypatch):
    job, settings = Job(CODE, {}, (), (), one_mode="it is normal"), Settings(warmup=10, chains=1)
    Builder(toolchain.require()).executable(CODE)

    class Crashing(subprocess.Popen):
        def __exit__(self, *details):
            super().__exit__(*details)
            self.returncode = 0xC0000005

    monkeypatch.setattr(subprocess, "Popen", Crashing)
    with pytest.raises(SamplingError, match=r"crashed \(0xc0000005\)"):
        run(job, settings)


@pytest.fixture
def mac(fake, monkeypatch):
    """A Mac whose xcrun names the link `MacOSX.sdk`, which is not there yet."""
    script(fake.root / "tools/xcrun", 'echo "$FAKE/MacOSX.sdk"')
    monkeypatch.setenv("PATH", f"{fake.root}/tools:{os.environ['PATH']}")
    pretend(monkeypatch, "Darwin", "arm64")
    return fake.root / "MacOSX.sdk"


def test_the_sdk_is_given_to_the_compiler_and_is_in_the_key(fake, mac):
    (fake.root / "hook").write_text('echo "sdk $SDKROOT" >> "$FAKE/compiler.log"')
    built = set()
    for name in ("MacOSX14.sdk", "MacOSX15.sdk"):
        (fake.root / name).mkdir()
        mac.unlink(missing_ok=True)
        mac.symlink_to(name)
        built.add(Builder(toolchain.require()).executable(CODE))
        assert fake.calls("sdk ")[-1] == f"sdk {fake.root / name}"
    assert len(built) == 2
    before = toolchain.require().key()
    (mac / "SDKSettings.json").write_text("{}")  # Xcode updates its SDK in place.
    assert toolchain.require().key() != before


@pytest.mark.parametrize(
    ("system", "machine", "libc", "words"),
    [
        ("Darwin", "arm64", "", "xcode-select --install"),
        ("Linux", "x86_64", "", "needs glibc"),
        ("Linux", "riscv64", "glibc", "no CmdStan for Linux on riscv64"),
        ("Windows", "ARM64", "", "no CmdStan for Windows on ARM64"),
    ],
)
def test_no_download_where_nothing_could_compile(fake, mac, monkeypatch, system, machine, libc, words):
    pretend(monkeypatch, system, machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: (libc, ""))
    monkeypatch.setattr(install, "_fetch", lambda *_: pytest.fail("downloaded"))
    monkeypatch.delenv("CMDSTAN")
    monkeypatch.delenv("STANREG_NO_INSTALL")
    with pytest.raises(ToolchainError, match=f"{words}.*STANREG_BACKEND=stanli"):
        toolchain.require()
    assert not toolchain.status()["may_install"]


def test_each_kind_of_machine_has_its_own_toolchain(monkeypatch):
    folders = set()
    for system, machine, release in [
        ("Linux", "x86_64", ""),
        ("Linux", "aarch64", ""),
        ("Darwin", "arm64", "14.1"),
        ("Darwin", "arm64", "14.2"),
        ("Darwin", "arm64", "15.0"),
    ]:
        pretend(monkeypatch, system, machine)
        monkeypatch.setattr(platform, "mac_ver", lambda release=release: (release, (), ""))
        folders.add(install.folder())
    assert len(folders) == 4


def test_a_containers_quota_limits_the_cores(monkeypatch):
    quota, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, builtins.open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *a, **k: io.StringIO("300000 100000") if path == quota else opened(path, *a, **k),
    )
    assert available_cores() == 3


@pytest.mark.cmdstan
@pytest.mark.parametrize("pattern", ["*-clang++", "*-g++"])
def test_a_stale_header_heals_itself(real, fake, pattern):
    compiler = next(real.compiler.parent.glob(pattern), None) or pytest.skip("this compiler is not installed")
    # The real compiler on a small header. The flags in the file `flags` stand for a change in the system.
    (fake.home / "make/local").write_text(f"CXX = {compiler}\n")
    makefile = (fake.home / "makefile").read_text().replace("$(CXX)", "$(CXX) $$(cat flags)")
    rule = "%: %.stan ; $(COMPILE.cpp) $(CXXFLAGS_PROGRAM) -x c++ /dev/null -o $@\n"
    (fake.home / "makefile").write_text(makefile[: makefile.index("%: ")] + rule)
    (fake.home / "flags").write_text("-std=c++14")
    builder = Builder(toolchain.require())
    stale = builder.header().stat().st_mtime_ns
    (fake.home / "flags").write_text("-std=c++17")
    assert builder.executable(CODE).exists()
    assert builder.header().stat().st_mtime_ns > stale
