"""Whole programs. After a deliberate change, delete the stale files under programs/ and run this again."""

from pathlib import Path

import pytest

from stanreg import Model, bf, categorical, prior
from stanreg.engine.job import Settings
from stanreg.inference.sampling import prepared

SNAPSHOTS = {
    "softmax": ("mode ~ x + z", "categorical", {"prior": prior("normal(0, 20)")}),
    "poisson_offset": ("count ~ x + offset(log(w))", "poisson", {}),
    "cumulative": ("ord ~ x + b", "cumulative", {}),
    "tree": ("ord ~ x", "cond_log_1", {}),
    "distributional_groups": (bf("y ~ x + (x | p | g)", "sigma ~ b + (1 | p | g)"), "gaussian", {}),
    "bounded_hurdle": ("zcount | cens(rcens) + trunc(ub = 60) ~ x", "hurdle_poisson", {}),
    "integrated_groups": ("y ~ x + (1 | g)", "gaussian", {}),
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_snapshot(sim, name):
    formula, kind, options = SNAPSHOTS[name]
    code, path = (
        Model(formula, sim, kind, **options).stancode(tuned=name == "integrated_groups"),
        Path(__file__).parent / "programs" / f"{name}.stan",
    )
    if not path.exists():
        path.write_text(code)
        pytest.fail(f"Wrote {path.name}. Read it, then commit it.")
    assert code == path.read_text()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            ("mode ~ x", "categorical", None),
            ("ord ~ z * a + w", categorical(refcat=3), prior("normal(0, 7)")),
        ),
        (
            ("mode ~ x", "categorical", None),
            ("c ~ 1", "categorical", prior("normal(1, 3)", "Intercept", dpar="muq")),
        ),
        (
            ("y ~ x", "gaussian", None),
            ("y2 ~ a + poly(z, 2)", "gaussian", prior("student_t(4, 0, 1)", coef="alow")),
        ),
        (("y ~ x + (x | g)", "gaussian", None), ("y2 ~ (a | h)", "gaussian", prior("lkj(2)", "cor"))),
        (("ord ~ cs(x)", "sratio", None), ("o ~ z + cs(a)", "sratio", prior("normal(0, 2)"))),
    ],
)
def test_models_of_one_structure_share_a_program(sim, first, second):
    one, other = (
        Model(f, data, kind, prior=p) for (f, kind, p), data in ((first, sim), (second, sim.head(150)))
    )
    assert prepared(one, Settings()).job.code == prepared(other, Settings()).job.code
