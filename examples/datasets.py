"""The examples' data, and the sampler options that they take from the command line."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

#: Should the government fund stem-cell research? From 1, "definitely should", to 4, "definitely should not".
#: The General Social Survey of 2006, as in Bürkner and Vuorre (2019).
STEMCELL_COUNTS = {
    ("fundamentalist", "female"): (34, 67, 30, 25),
    ("fundamentalist", "male"): (21, 52, 24, 15),
    ("moderate", "female"): (41, 83, 23, 14),
    ("moderate", "male"): (30, 52, 18, 11),
    ("liberal", "female"): (58, 63, 15, 12),
    ("liberal", "male"): (64, 50, 16, 11),
}
#: An intercept and the slopes of X1 and X2 for each category: round numbers near the estimates for
#: the softmax data of Kruschke (2015), Doing Bayesian Data Analysis, chapter 22.
SOFTMAX = np.array([[0, 0, 0], [3, 5, 1], [2, 1, 5], [0, 10, 3]])
#: The same for each node of both trees, from that chapter's Figure 22.3.
NODES = np.array([[-4, -5, 0], [-2, 1, -5], [-1, 3, 3]])
ROWS = 475


def stemcell() -> pd.DataFrame:
    """One row for each of the 829 answers."""
    answers = [
        (belief, gender, rating)
        for (belief, gender), counts in STEMCELL_COUNTS.items()
        for rating in np.repeat([1, 2, 3, 4], counts)
    ]
    return pd.DataFrame(answers, columns=["belief", "gender", "rating"])


def _design(rng: np.random.Generator) -> np.ndarray:
    """A column of ones, and two uniform predictors with a standard deviation of one."""
    return np.c_[np.ones(ROWS), rng.uniform(-(3**0.5), 3**0.5, (ROWS, 2))]


def _table(design: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"X1": design[:, 1], "X2": design[:, 2], "Y": y})


def softmax_data(seed: int = 22) -> pd.DataFrame:
    """Categories 1 to 4 from the softmax of `SOFTMAX`."""
    rng = np.random.default_rng(seed)
    design = _design(rng)
    return _table(design, 1 + rng.multinomial(1, softmax(design @ SOFTMAX.T, axis=1)).argmax(axis=1))


def _goes_left(seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    design = _design(rng)
    return design, rng.random((3, ROWS)) < expit(NODES @ design.T)


def chain_data(seed: int = 22) -> pd.DataFrame:
    """Categories from the tree (1, (2, (3, 4)))."""
    design, left = _goes_left(seed)
    return _table(design, np.select(list(left), [1, 2, 3], 4))


def pairs_data(seed: int = 22) -> pd.DataFrame:
    """Categories from the tree ((1, 2), (3, 4))."""
    design, left = _goes_left(seed)
    return _table(design, np.where(left[0], np.where(left[1], 1, 2), np.where(left[2], 3, 4)))


def sampler_options(description: str | None) -> dict:
    """Arguments for `brm`, as in `--backend stanli --iter 400`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backend", choices=["cmdstanpy", "stanli"])
    parser.add_argument("--iter", type=int, default=2000)
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--seed", type=int, default=22)
    return vars(parser.parse_args())


def show(title: str, result: object) -> None:
    """Print a result under a heading."""
    text = result.to_string(float_format="{:.2f}".format) if isinstance(result, pd.DataFrame) else result
    print(f"\n== {title} ==\n{text}", flush=True)
