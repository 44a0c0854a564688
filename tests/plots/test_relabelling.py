"""A reader's words in place of the names in a figure."""

import io

import numpy as np
import pandas as pd
import pytest

from stanreg import ArgumentError, Model
from tests.support import scattered_fit

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"y": RNG.normal(size=12), "age": RNG.normal(size=12), "stage": ["a", "b"] * 6})


@pytest.fixture(scope="module")
def fit():
    return scattered_fit(Model("y ~ age * stage", DATA))


def test_axes_and_legends_are_relabelled_by_whole_words(fit):
    figure = fit.conditional_effects("age:stage").plot()
    assert figure.relabel({"age": "Age ($ years $)", "a": "b", "b": "early", "y": "Score"}) is figure
    (axes,) = figure.axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == (r"Age (\$ years \$)", "Score")
    assert axes.get_legend().get_title().get_text() == "stage"
    assert [entry.get_text() for entry in axes.get_legend().get_texts()] == ["b", "early"]


def test_names_along_an_axis_stay_relabelled_when_drawn(fit):
    figure = fit.avg_comparisons().plot().relabel({"age +1": "A year older", "stage": "Stage"})
    figure.savefig(io.BytesIO())
    assert [tick.get_text() for tick in figure.axes[0].get_yticklabels()] == ["A year older", "Stage: b − a"]


def test_a_name_that_the_figure_lacks_is_refused_and_changes_nothing(fit):
    figure = fit.conditional_effects("age").plot()
    with pytest.raises(ArgumentError, match=r"no text 'aeg'.*'age'"):
        figure.relabel({"y": "Score", "aeg": "Age"})
    assert figure.axes[0].get_ylabel() == "y"
    with pytest.raises(ArgumentError, match="takes a dict"):
        figure.relabel("Age")
