"""Expected values are those of escalc() in metafor 4.8, with the square root of its variances."""

import numpy as np
import pandas as pd
import pytest

from stanreg import ArgumentError, DataError, effect_sizes

COUNTS = pd.DataFrame({"a": [4, 0, 10], "n1": [123, 20, 10], "c": [11, 3, 6], "n2": [139, 25, 12]})
MEANS = pd.DataFrame(
    {"m1": [5.2, 1], "m2": [4, 3], "s1": [1.5, 2], "s2": [2, 4], "n1": [30, 5], "n2": [25, 7]}
)
OF_COUNTS = {"events": ["a", "c"], "n": ["n1", "n2"]}
OF_MEANS = {"mean": ["m1", "m2"], "sd": ["s1", "s2"], "n": ["n1", "n2"]}


@pytest.mark.parametrize(
    ("measure", "effects", "errors"),
    [
        ("RR", [-0.88931133, -1.73233605, 0.64662716], [0.57060035, 1.48311621, 0.28504751]),
        ("OR", [-0.93869414, -1.85281973, 3.04452244], [0.59759932, 1.54238102, 1.55013883]),
        ("RD", [-0.04661637, -0.11080586, 0.45454545], [0.02792971, 0.07474847, 0.15223394]),
        ("MD", [1.2, -2], [0.48476799, 1.75662013]),
        ("SMD", [0.67818039, -0.55144597], [0.27841426, 0.59626141]),
    ],
)
def test_measures_are_metafors(measure, effects, errors):
    data, columns = (MEANS, OF_MEANS) if "MD" in measure else (COUNTS, OF_COUNTS)
    studies = effect_sizes(data, measure, **columns)
    np.testing.assert_allclose(studies[["effect", "se"]].T, [effects, errors], atol=1e-8)
    assert "effect" not in data


def test_a_study_with_a_gap_has_no_effect():
    studies = effect_sizes(COUNTS.assign(a=pd.array([4, None, 10], "Int64")), "RR", **OF_COUNTS)
    assert studies.effect.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("data", "measure", "columns", "error", "message"),
    [
        (COUNTS, "SMD", OF_COUNTS, ArgumentError, "takes exactly these: mean, sd, n"),
        (COUNTS, "RR", OF_COUNTS | {"n": "n1"}, ArgumentError, "n names two columns"),
        (COUNTS.assign(a=[4, 21, 1]), "RR", OF_COUNTS, DataError, "between 0 and n. Correct the row 1"),
        (COUNTS.assign(a=0.3), "OR", OF_COUNTS, DataError, "counts, not shares"),
        (COUNTS.assign(a="4"), "OR", OF_COUNTS, DataError, "'a' must hold numbers"),
        (MEANS.assign(s1=0), "SMD", OF_MEANS, DataError, "sd must be above zero"),
        (MEANS.assign(se=1), "MD", OF_MEANS, DataError, "already have a column 'se'"),
    ],
)
def test_bad_summaries_are_refused(data, measure, columns, error, message):
    with pytest.raises(error, match=message):
        effect_sizes(data, measure, **columns)
