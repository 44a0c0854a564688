"""Figures say at which values the other predictors are held, and leave room for their labels."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from stanreg import Model
from stanreg.plots.checks import plot_checks
from stanreg.plots.held import held_note

DATA = pd.DataFrame({"y": [1, 3, 2, 5], "x": [1, 2, 4, 6.0], "f": list("abba"), "n": [10, 20, 30, 42.0]})


def note(figure):
    return " ".join(figure.get_supxlabel().split())


def test_means_first_levels_and_exposures_are_named():
    model = Model("y ~ x + f + offset(log(n))", DATA, "poisson")
    fit = model.from_draws(pd.DataFrame([{"b_Intercept": -2, "b_x": 0.1, "b_fb": 0}] * 2))
    effects = fit.conditional_effects("x", resolution=3)
    assert note(effects.plot()) == "Held at n = 25.5, f = a."
    assert note(effects.plot().relabel({"n": "Holders", "a": "none"})) == "Held at Holders = 25.5, f = none."
    assert note(effects["x"].plot()).endswith("Held at n = 25.5, f = a.")
    assert note(fit.predictions({"x": [1, 2], "f": ["b", "b"], "n": [7, 7]}).plot()).endswith("f = b, n = 7.")


def test_a_checks_label_stands_clear_of_the_panel_beside_it():
    ones = np.ones(3)
    panel = SimpleNamespace(
        x=np.arange(3), y=ones, low=-ones, high=ones, ticks=None, x_label="time",
        y_label="Excess hazard of karno, as a z-score",
    )  # fmt: skip
    result = SimpleNamespace(p=0.5, name="check", category=None, panel=panel)
    figure = plot_checks([result] * 2, ["", ""], [False, False], None)
    figure.draw_without_rendering()
    left, right = figure.axes
    assert (right.yaxis.label.get_window_extent().x0 - left.bbox.x1) / figure.dpi > 0.2


def test_many_are_abridged():
    assert held_note([dict.fromkeys("abcdefghi", 1)]).endswith("1 and 3 more (see the table).")
