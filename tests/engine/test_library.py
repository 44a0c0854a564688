"""Programs that link with the compiled library: how it is split, when it is built, and what they compute."""

import numpy as np
import pytest
from scipy import special, stats

from stanreg.engine import toolchain
from stanreg.engine.cmdstan import library
from stanreg.engine.cmdstan.build import Builder
from stanreg.engine.data import write_data
from tests.engine.test_tuning import call


def function(name, *lines):
    body = "".join(f"  {line}\n" for line in (*lines, "ret void"))
    return f"define weak_odr dso_local void @{name}(ptr %0) #1 comdat align 2 {{\n{body}}}\n"


MODULE = "".join(
    [
        "@limit = internal global double 0.000000e+00, align 8\n",
        '@text = private unnamed_addr constant [2 x i8] c"a\\00"\n',
        "@llvm.global_ctors = appending global [1 x ptr] [ptr @start]\n",
        "define internal void @start() #1 {\n  store double 1.0, ptr @limit\n  ret void\n}\n",
        function("short", "call void @long(ptr @text)"),
        function("long", *["call void @short(ptr %0)"] * 100),
        function("reads", "%2 = load double, ptr @limit"),
        function("calls", "call void @start()"),
    ]
)


def test_only_short_functions_without_internal_names_are_copied_into_programs():
    parts = library.split(MODULE)
    assert parts.compiled == MODULE.replace(
        "weak_odr dso_local void @short", "linkonce_odr dso_local void @short"
    )
    assert parts.inlinable.splitlines() == [
        '@text = private unnamed_addr constant [2 x i8] c"a\\00"',
        "define linkonce_odr dso_local void @short(ptr %0) #1 comdat align 2 {",
        "  call void @long(ptr @text)",
        "  ret void",
        "}",
        *(f"declare dso_local void @{name}(ptr %0) #1" for name in ("long", "reads", "calls")),
    ]


@pytest.fixture
def builder(fake, monkeypatch):
    (fake.home / "compiler").rename(fake.home / "clang++")
    (fake.home / "make/local").write_text(f"CXX = {fake.home}/clang++")
    monkeypatch.setattr(library, "is_possible", lambda _: True)
    monkeypatch.setattr("stanreg.engine.cmdstan.build.available_cores", lambda: 2)
    return Builder(toolchain.require(), silent=True)


def test_the_first_program_does_not_wait_for_the_library(fake, builder):
    builder.executable("first")
    assert not fake.calls("library") and not builder.has_header()
    assert "header.hpp" not in fake.calls("model.hpp")[0]
    builder.executable("second")
    builder.executable("third")
    assert len(fake.calls("-ffunction-sections")) == 1 and builder.has_header()
    assert ["-emit-llvm" in one for one in fake.calls("model.hpp")] == [False, True, True]


def test_a_stale_header_takes_the_library_with_it(fake, builder):
    builder.header()
    stale = 'case "$*" in *model.hpp*) mkdir "$FAKE/seen" && echo "error: PCH file is stale" && exit 1;; esac'
    (fake.root / "hook").write_text(stale)
    builder.executable("program")
    assert len(fake.calls("-fpch-codegen")) == len(fake.calls("-ffunction-sections")) == 2


def test_a_library_that_does_not_compile_leaves_plain_builds(fake, builder):
    (fake.root / "hook").write_text('case "$*" in *inlinable.ll*) echo "error: unknown name"; exit 1;; esac')
    builder.executable("first")
    assert builder.executable("second").exists()
    assert "-emit-llvm" not in fake.calls("model.hpp")[-1]


# Each of these reads a constant of Stan's that is worked out as the process starts.
CONSTANTS = """
data { real x; }
generated quantities {
  real share = inv_logit(x);
  real density = normal_lpdf(x | 0, 2);
  int count = poisson_rng(1e6);
}
"""


@pytest.mark.cmdstan
def test_constants_that_are_set_at_the_start_reach_a_program(tmp_path):
    builder = Builder(toolchain.require(), silent=True)
    builder.header()
    write_data(tmp_path / "data.json", {"x": -0.7})
    (draw,) = call(
        builder.executable(CONSTANTS), tmp_path, "sample", "num_samples=1", "algorithm=fixed_param"
    )
    np.testing.assert_allclose(draw[-3:-1], [special.expit(-0.7), stats.norm.logpdf(-0.7, 0, 2)], rtol=1e-12)
    assert draw[-1] == pytest.approx(1e6, abs=6000)
