import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import stanreg
from stanreg import FamilyError, Model, bf, cond_log, prior
from stanreg.codegen.render import render
from stanreg.model.program import Program
from tests.support import assert_stan_matches_numpy, scattered_fit

WEAK = prior("normal(0, 5)", class_="b")


def table(labels, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    y = [labels[k % len(labels)] for k in range(rows)]
    return pd.DataFrame(
        {"y": y, "x": rng.normal(size=rows), "z": rng.normal(size=rows), "w": rng.random(rows)}
    )


def random_tree(labels, rng):
    if len(labels) == 1:
        return labels[0]
    cut = rng.integers(1, len(labels))
    return random_tree(labels[:cut], rng), random_tree(labels[cut:], rng)


def by_recursion(tree, odds, reach=1.0):
    """Each label's probability, taking the nodes' log odds in pre-order."""
    if not isinstance(tree, tuple):
        return {tree: reach}
    own = next(odds)
    return by_recursion(tree[0], odds, reach * expit(own)) | by_recursion(tree[1], odds, reach * expit(-own))


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_agree_in_stan_numpy_and_by_recursion(seed):
    rng = np.random.default_rng(seed)
    labels = list("abcdefg"[: 2 + seed])
    tree, data = random_tree(rng.permutation(labels).tolist(), rng), table(labels)
    model = Model("y | weights(w) ~ x" if seed == 3 else "y ~ x", data, cond_log(tree), prior=WEAK)
    assert_stan_matches_numpy(model, radius=2, generated=("log_lik", "y_rep"))
    fit = scattered_fit(model, radius=2)
    shares = fit.posterior_epred()
    expected = by_recursion(tree, iter(np.moveaxis(fit.posterior_linpred(), 2, 0)))
    np.testing.assert_allclose(shares, np.stack([expected[label] for label in labels], axis=2))
    np.testing.assert_allclose(shares.sum(axis=2), 1)
    assert model.response().family.tree == tree


def test_the_tails_stay_finite():
    model = Model("y ~ x", table([1, 2, 3, 4]), "cond_log_2", prior=WEAK)
    assert_stan_matches_numpy(model, radius=900)
    np.testing.assert_allclose(scattered_fit(model, radius=900).posterior_epred().sum(axis=2), 1)


def test_named_trees_follow_the_order_of_the_levels():
    data = table([33, 2, 10, 7])
    assert Model("y ~ x", data, "cond_log_1").response().family.tree == (2, (7, (10, 33)))
    assert Model("y ~ x", data, "cond_log_2").response().family.splits == {
        "mu": ((2, 7), (10, 33)),
        "mub": ((2,), (7,)),
        "muc": ((10,), (33,)),
    }
    with pytest.raises(FamilyError, match="four categories"):
        Model("y ~ x", table([1, 2, 3]), "cond_log_2")


def test_nodes_have_their_own_formulas_priors_and_lines_in_the_summary():
    priors = [WEAK, prior("normal(0, 1)", dpar="mu")]
    model = Model(bf("y ~ x", "mub ~ z"), table(["a", "b", "c"]), cond_log((("c", "a"), "b")), prior=priors)
    fit = scattered_fit(model)
    assert list(fit.fixef().index) == ["Intercept", "mub_Intercept", "x", "mub_z"]
    used = {(row.dpar, row.coef): row.prior for row in fit.prior_summary().itertuples()}
    assert (used["", "x"], used["mub", "z"]) == ("normal(0, 1)", "normal(0, 5)")
    assert dict(fit.summary().header)["Nodes"].splitlines() == [
        "mu = log odds of {c, a} against {b}",
        "mub = log odds of {c} against {a}",
    ]


def test_trees_of_one_shape_share_a_program():
    one = Model("y ~ x", table([1, 2, 3]), cond_log((1, (2, 3))))
    other = Model("y ~ x + z", table(["*/", "ö", "{{x}}"]), cond_log(("ö", ("{{x}}", "*/"))))
    assert render(Program(one, generic=True)) == render(Program(other, generic=True))
    assert_stan_matches_numpy(other)


def test_two_responses_may_have_different_trees():
    data = table([1, 2, 3]).assign(v=lambda d: d.y.to_numpy()[::-1])
    formula = stanreg.mvbf(
        bf("y ~ x", family=cond_log((1, (2, 3)))), bf("v ~ x", family=cond_log(((1, 2), 3)))
    )
    assert_stan_matches_numpy(Model(formula, data))


def test_options_survive_json():
    family = cond_log((np.int64(2), (3, 1)))
    again = stanreg.family("cond_log", **json.loads(json.dumps(family.options)))
    assert Model("y ~ x", table([1, 2, 3]), again).response().family.tree == (2, (3, 1))


def test_a_long_chain_has_distinct_node_names():
    model = Model("y ~ 1", table(range(60), rows=120), "cond_log_1")
    names = list(model.response().family.splits)
    assert (names[25], names[26], names[52], len(set(names))) == ("muz", "muaa", "muba", 59)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ((1, (2, (3, 3))), "repeats 3"),
        ((1, (2, (3, "3.0"))), "repeats '3.0'"),
        ((1, 2), "omits 3"),
        ((1, (2, (3, 9))), "has 9"),
        ((1, 2, 3), "two branches"),
        (None, "nested pairs"),
    ],
)
def test_a_wrong_tree_is_refused_by_name(tree, message):
    with pytest.raises(FamilyError, match=message):
        Model("y ~ x", table([1, 2, 3]), cond_log(tree))


def test_an_endless_tree_is_refused():
    endless = [1]
    endless.append(endless)
    with pytest.raises(stanreg.LimitError):
        cond_log(endless)


def test_a_declared_category_keeps_its_leaf_when_it_never_occurs():
    data = table([1, 2]).astype({"y": pd.CategoricalDtype([1, 2, 3])})
    with pytest.warns(stanreg.StanregWarning, match="never takes 3"):
        assert Model("y ~ x", data, cond_log((1, (2, 3))), prior=WEAK).response().family.categories == (
            1,
            2,
            3,
        )


def test_separation_at_one_node_is_refused():
    data = table([1, 2, 3])
    data["x"] = np.where(data.y == 1, data.x, np.where(data.y == 2, 1, -1) * data.x.abs())
    with pytest.raises(stanreg.ImproperPosteriorError, match="b_mub_x"):
        Model("y ~ x", data, "cond_log_1")


def test_many_identical_rows_agree_however_the_program_is_reformulated():
    data = table([1, 2, 3], rows=3000).assign(x=lambda d: d.x > 0)
    assert_stan_matches_numpy(Model("y ~ x", data, cond_log((3, (1, 2)))), generated=())
