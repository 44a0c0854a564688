import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import stanreg
from stanreg import FormulaError, PriorError, bf, compare_trees, cond_log, prior
from stanreg.batch.tree_search import all_trees, search, splits
from tests.support import outside_data, quick_fit

QUICK = {"backend": "stanli", "chains": 2, "cores": 1, "seed": 1, "silent": True}
pytestmark = pytest.mark.filterwarnings("ignore::stanreg.StanregWarning")


@pytest.fixture(scope="module")
def data():
    """From the tree (('a', 'c'), 'b'), with predictors far from zero."""
    rng = np.random.default_rng(0)
    x, z, u = rng.normal(size=200), rng.normal(size=200), rng.random((2, 200))
    y = np.where(u[0] < expit(3 * x), np.where(u[1] < expit(3 * z - 3 * x), "a", "c"), "b")
    return pd.DataFrame({"y": y, "x": 100 * x + 50, "z": z, "w": rng.integers(1, 3, 200)})


def test_each_score_is_that_of_the_tree_fitted_whole(data):
    # So tight an intercept would show if its prior stood at the means of a node's own rows.
    formula, tight = "y | weights(w) ~ .", prior("normal(1, 0.1)", class_="Intercept")
    table = compare_trees(formula, data, prior=tight, iter=4000, **QUICK)
    assert table.tree[0] == (("a", "c"), "b")
    assert set(table.tree) == {(("a", "c"), "b"), (("a", "b"), "c"), ("a", ("b", "c"))}
    assert table.attrs["prior"][1] == prior(
        f"normal(0, {5 / data.x.repeat(data.w).std(ddof=0):.3g})", coef="x"
    )
    whole = [
        quick_fit(formula, data, cond_log(tree), prior=table.attrs["prior"], iter=4000)
        .loo()
        .pointwise.elpd_loo
        for tree in table.tree
    ]
    np.testing.assert_allclose(table.elpd_loo, [one.sum() for one in whole], atol=0.8)
    expanded = [((one - whole[0]) / data.w).repeat(data.w) for one in whole]
    np.testing.assert_allclose(table.se_diff, [np.sqrt(len(one)) * one.std() for one in expanded], rtol=0.03)
    np.testing.assert_allclose(table.elpd_diff, table.elpd_loo - table.elpd_loo[0])


def test_a_separable_split_is_scored_alike_on_any_number_of_cores():
    data = pd.DataFrame({"y": np.repeat([1, 2, 3], 10), "x": np.arange(30.0)})
    one, two = (compare_trees("y ~ x", data, iter=400, **QUICK | {"cores": cores}) for cores in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert one.tree[2] == ((1, 3), 2)


@pytest.mark.parametrize(("number", "best"), [(1, (1, (2, (3, 4)))), (2, ((1, 2), (3, 4)))])
def test_the_books_trees_come_first(number, best):
    table = compare_trees("Y ~ X1 + X2", outside_data(f"CondLogistRegData{number}"), iter=400, **QUICK)
    assert (table.tree[0], len(table)) == (best, 15)


@pytest.mark.parametrize(("count", "trees", "distinct"), [(2, 1, 1), (4, 15, 25), (6, 945, 301)])
def test_every_tree_is_listed_once(count, trees, distinct):
    assert len(set(all_trees(count))) == len(all_trees(count)) == trees
    assert len({split for tree in all_trees(count) for split in splits(tree)}) == distinct


def test_the_search_finds_the_best_tree_from_a_fraction_of_the_splits():
    truth, asked = ((0, (3, 6)), ((1, (4, 7)), (2, 5))), set()

    def mismatch(split):
        """How many pairs of categories it parts, although the true tree parts them at a lower node."""
        return sum(
            len(low + high) < len(split[0] + split[1])
            for low, high in splits(truth)
            for a in split[0]
            for b in split[1]
            if (a in low and b in high) or (a in high and b in low)
        )

    def score(wanted):
        scores = {split: -1.0 - mismatch(split) - (split not in splits(truth)) for split in wanted}
        asked.update(scores)
        return scores

    totals = search(8, score, lambda split: -1.0)
    assert max(totals, key=totals.get) == truth
    assert len(asked) < 3025 / 4


@pytest.mark.parametrize(
    ("formula", "options", "error", "message"),
    [
        ("y ~ x + (1 | id | w)", {}, FormulaError, "shared across nodes"),
        (bf("y ~ x", "mub ~ z"), {}, FormulaError, "one linear formula"),
        ("y ~ x", {"prior": prior("normal(0, 1)", dpar="mub")}, PriorError, "for one node"),
        ("y ~ x", {"prior": prior("normal(0, 1)", coef="X")}, PriorError, "matches no parameter"),
        ("y ~ x", {"chain": 2}, stanreg.ArgumentError, "chains"),
        ("round(z * 5) ~ x", {}, stanreg.LimitError, "searches up to"),
    ],
)
def test_refusals(data, formula, options, error, message):
    with pytest.raises(error, match=message):
        compare_trees(formula, data, **options)
