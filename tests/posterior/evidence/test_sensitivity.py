import numpy as np
import pytest
from scipy import integrate, stats

from stanreg import Model, prior

COUNT = 20


def normal_mean(centre, spread):
    """A fit at the quantiles of a normal mean's posterior, and that posterior under any powers."""
    y = stats.norm.ppf((np.arange(COUNT) + 0.5) / COUNT)

    def posterior(of_prior=1.0, of_likelihood=1.0):
        precision = of_prior / spread**2 + of_likelihood * COUNT
        return stats.norm(of_prior * centre / spread**2 / precision, precision**-0.5)

    priors = prior(f"normal({centre}, {spread})", class_="Intercept") + prior("constant(1)", class_="sigma")
    draws = {"b_Intercept": posterior().ppf((np.arange(4000) + 0.5) / 4000), "sigma": 1.0}
    return Model("y ~ 1", {"y": y}, prior=priors).from_draws(draws), posterior


def distance(base, other):
    """The cumulative Jensen-Shannon distance, the larger of that from below and that from above."""
    x, found = np.linspace(*base.ppf([0.5 / 4000, 1 - 0.5 / 4000]), 2000), []
    for p, q in ((base.cdf(x), other.cdf(x)), (base.sf(x), other.sf(x))):
        divergence = p * np.log2(2 * p / (p + q)) + q * np.log2(2 * q / (p + q))
        found.append(np.sqrt(integrate.trapezoid(divergence, x) / integrate.trapezoid(p + q, x)))
    return max(found)


@pytest.mark.parametrize(
    ("centre", "spread", "diagnosis"),
    [
        (2, 0.3, "potential prior-data conflict"),
        (0, 0.03, "potential strong prior / weak likelihood"),
        (1, 5, "-"),
    ],
)
def test_sensitivities_are_those_of_the_exact_posteriors(centre, spread, diagnosis):
    fit, posterior = normal_mean(centre, spread)
    table = fit.prior_sensitivity()
    for part in ("prior", "likelihood"):
        slopes = [
            distance(posterior(), posterior(**{f"of_{part}": a})) / abs(np.log2(a)) for a in (0.99, 1.01)
        ]
        assert table.loc["b_Intercept", part] == pytest.approx(np.mean(slopes), rel=0.05, abs=1e-3)
    assert table["diagnosis"].to_dict() == {"b_Intercept": diagnosis, "sigma": "-"}
