import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from stanreg import Model, StanregError, StanregWarning, prior
from stanreg.model.program import exported_program
from stanreg.terms.spatial import Car
from tests.support import at_points, interpreted, quick_fit, scattered_fit

pytestmark = pytest.mark.filterwarnings("ignore:.*(no neighbours|unconnected parts)")


def neighbours(labels, pairs):
    matrix = pd.DataFrame(0, list(labels), list(labels))
    for a, b in pairs.split():
        matrix.loc[a, b] = matrix.loc[b, a] = 1
    return matrix


#: A part of four areas, one of three and an island, not in the order of their labels.
W = neighbours("hgfedcba", "ac ce eg ae bf fh")
rng = np.random.default_rng(1)
D = pd.DataFrame({"area": list("abcdefgh") * 2, "y": rng.normal(size=16) + np.tile(np.arange(8) / 4, 2)})


def model_of(kind, data=D, matrix=W, **options):
    return Model(f"y ~ car(W, gr = area, type = '{kind}')", data, data2={"W": matrix}, **options)


def covariance(kind, strength=0.3):
    """At sdcar = 1, from the definitions."""
    A = W.sort_index().sort_index(axis=1).to_numpy(float)
    if kind == "escar":
        return np.linalg.inv(np.diag(A.sum(axis=1).clip(1)) - strength * A)
    field = np.linalg.pinv(np.diag(A.sum(axis=1)) - A)
    field[3, 3] = 1
    if kind != "bym2":
        return field
    for part in ([0, 2, 4, 6], [1, 5, 7]):
        field[np.ix_(part, part)] /= stats.gmean(field.diagonal()[part])
    return strength * field + (1 - strength) * np.eye(8)


def held(kind):
    fixed = {"Intercept": 0, "sigma": 0.5, "sdcar": 2} | {"bym2": {"rhocar": 0.3}, "escar": {"car": 0.3}}.get(
        kind, {}
    )
    return [prior(f"constant({value})", name) for name, value in fixed.items()]


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("kind", ["icar", "esicar", "bym2", "escar"])
def test_the_field_has_its_closed_form_posterior(kind, tuned):
    program = exported_program(model_of(kind, prior=held(kind)), (), tuned)
    assert program.build.whitened == tuned
    stan = interpreted(program)
    points = np.eye(stan.n_unconstrained + 1)[:, 1:]
    gradients = np.array([stan.log_prob_grad(point)[1] for point in points])
    fields = at_points(program, stan, points)[0].as_draws_df().filter(like="rcar[").to_numpy()
    spread, slopes = np.linalg.inv(gradients[0] - gradients[1:]), (fields[1:] - fields[0]).T
    K = 4 * covariance(kind)
    gain = K @ np.linalg.inv(K + 0.125 * np.eye(8))
    np.testing.assert_allclose(slopes @ spread @ slopes.T, K - gain @ K, atol=1e-8)
    np.testing.assert_allclose(
        fields[0] + slopes @ spread @ gradients[0], gain @ D.groupby("area").y.mean(), atol=1e-8
    )


@pytest.mark.parametrize("kind", ["icar", "bym2", "escar"])
def test_the_marginal_likelihood_is_the_closed_form(kind):
    fit = quick_fit(f"y ~ car(W, area, '{kind}')", D, data2={"W": W}, prior=held(kind), iter=2000)
    whole = np.kron(np.ones((2, 2)), 4 * covariance(kind)) + 0.25 * np.eye(16)
    assert fit.bridge_sampler().logml == pytest.approx(
        stats.multivariate_normal(cov=whole).logpdf(D.y), abs=0.1
    )


def test_the_scale_of_bym2_is_that_of_brms():
    (term,) = model_of("bym2", D[D.area < "e"], neighbours("abcd", "ab bc cd")).terms_of(Car)
    np.testing.assert_allclose(term.map.typical_variances, 0.572821941953, rtol=1e-6)


def test_the_scale_of_a_large_map():
    line = linalg.toeplitz(np.arange(600) == 1)
    (term,) = model_of("bym2", {"area": range(600), "y": np.sin(range(600))}, pd.DataFrame(line)).terms_of(
        Car
    )
    expected = stats.gmean(
        np.linalg.pinv(np.diag(line.sum(axis=1)) - line, hermitian=True, rcond=1e-10).diagonal()
    )
    np.testing.assert_allclose(term.map.typical_variances, expected, rtol=1e-7)


def test_predictions_take_each_rows_area():
    fit = scattered_fit(model_of("bym2"), count=3)
    draws = fit.as_draws_df()
    expected = draws[["rcar[8]", "rcar[1]"]].add(draws.b_Intercept, axis=0).assign(gap=np.nan)
    np.testing.assert_allclose(fit.posterior_epred({"area": ["h", "a", None]}), expected)
    np.testing.assert_allclose(
        fit.posterior_epred({"area": ["z"]}, incl_autocor=False)[:, 0], draws.b_Intercept
    )
    with pytest.raises(StanregError, match="area has the level 'z'"):
        fit.posterior_epred({"area": ["z"]})


def test_average_effects_keep_the_field():
    data = D.assign(x=np.arange(16) / 8, y=np.arange(16) % 5)
    fit = scattered_fit(Model("y ~ x + car(W, area)", data, "poisson", data2={"W": W}), count=3)
    slope = fit.as_draws_df().b_x.to_numpy()
    for given, included in [({}, True), ({"incl_autocor": False}, False)]:
        expected = slope * fit.posterior_epred(incl_autocor=included).mean(axis=1)
        np.testing.assert_allclose(fit.avg_slopes(summary=False, **given)[:, 0], expected, rtol=1e-5)


def test_an_area_can_be_held_out():
    fit = quick_fit("y ~ car(W, area, 'bym2')", D, data2={"W": W})
    assert np.isfinite(fit.kfold(K=2, folds="grouped", group="area").pointwise.to_numpy()).all()


@pytest.mark.parametrize(
    ("data", "matrix", "message"),
    [
        (D, W, "no neighbours.*'d'"),
        (D, W, "unconnected parts, those of 'a'.*'b'"),
        (D, W / 2, "holds weights"),
    ],
)
def test_surprises_in_a_map_are_named(data, matrix, message):
    with pytest.warns(StanregWarning) as found:
        model_of("icar", data, matrix)
    assert pd.Series([str(one.message) for one in found]).str.contains(message).any()


@pytest.mark.parametrize(
    ("kind", "matrix", "message"),
    [
        ("sar", W, "'type' must be one of"),
        ("icar", W.to_numpy(), "square DataFrame"),
        ("icar", W.iloc[1:, 1:], "lacks 'h'"),
        ("icar", W.div(np.arange(1, 9), axis=0), "symmetric"),
        ("icar", W + np.eye(8), "on its diagonal"),
        ("icar", 0 * W, "1 for each pair"),
    ],
)
def test_bad_maps_are_refused(kind, matrix, message):
    with pytest.raises(StanregError, match=message):
        model_of(kind, matrix=matrix)


@pytest.mark.parametrize("kind", ["icar", "escar", "bym2"])
def test_an_area_without_rows_joins_its_neighbours_and_is_predicted(kind):
    chain = neighbours("abcdefg", "ab bc cd de ef fg")
    data = pd.DataFrame({"area": list("abcefg") * 3})
    means = dict(zip("abcdefg", np.linspace(0, 3.9, 7), strict=True))
    data["y"] = data.area.map(means)
    fixed = (
        prior("constant(0.3)", "sigma") + prior("constant(1)", "sdcar") + prior("normal(0, 10)", "Intercept")
    )
    if kind != "icar":
        fixed += prior("constant(0.8)", {"escar": "car", "bym2": "rhocar"}[kind])
    fit = quick_fit(
        f"y ~ car(W, gr = area, type = '{kind}')", data, data2={"W": chain}, prior=fixed, iter=1500
    )

    A = chain.to_numpy(float)
    field = np.linalg.pinv(np.diag(A.sum(axis=1)) - 0.8 ** (kind == "escar") * A)
    if kind == "bym2":
        field = 0.8 * field / stats.gmean(field.diagonal()) + 0.2 * np.eye(7)
    kernel = field + 100
    seen = chain.index.get_indexer(data.area)
    weights = np.linalg.solve(kernel[np.ix_(seen, seen)] + 0.09 * np.eye(len(seen)), kernel[seen]).T
    found = fit.fitted({"area": list("abcdefg")})
    np.testing.assert_allclose(found["Estimate"], weights @ data.y, atol=0.12)
    np.testing.assert_allclose(
        found["Est.Error"], np.sqrt(np.diag(kernel - weights @ kernel[seen])), rtol=0.15
    )
