"""Refusing a scale of utility that the choices cannot identify."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stanreg.core.errors import FormulaError
from stanreg.formula.algebra import Terms
from stanreg.terms.group import Group
from stanreg.terms.predictor import Predictor, columns_of
from stanreg.terms.scope import Rows
from stanreg.terms.traits import attributes, column_lengths, dependent_columns, first_rows


def check_scale_formula(terms: Terms, frame: pd.DataFrame, unit: str) -> None:
    """Refuse a scale that is one number, or that differs within a situation."""
    if not terms.terms:
        raise FormulaError(
            "One scale for all choices only rescales the coefficients, so it is fixed at 1. Leave its formula out, "
            "or say what it differs by, as in 'scale ~ survey' or 'scale ~ (1 | person)'."
        )
    varying = attributes(frame, unit)
    for name in (name for name in columns_of(terms) if name in varying):
        raise FormulaError(
            f"{name!r} differs between the alternatives of one {unit}, which share one scale, so it cannot predict "
            f"the scale. Use traits of the chooser or of the {unit}, as in 'scale ~ survey + (1 | person)'."
        )


def _dependent(columns: np.ndarray, beside: np.ndarray) -> list[int]:
    """The positions of the columns that are combinations of the others and of those `beside` them."""
    matrix = np.hstack([columns, beside])
    dependent = dependent_columns(matrix / column_lengths(matrix))
    return sorted(dependent.intersection(range(columns.shape[1])))


def refuse_aliased_scale(scale: Predictor, log_price: Predictor | None, rows: Rows) -> None:
    """Refuse a scale without a reference, and one that repeats the price's weight in willingness-to-pay space."""
    population = scale.population
    ones = np.ones((len(rows), 1))
    if aliased := _dependent(population.matrix(rows), ones):
        raise FormulaError(
            f"The scale's column {population.coefs[aliased[0]]!r} is constant, or adds up to a constant with the "
            "others, so the scale has no reference of 1. Write 'scale ~ a * b' for 'scale ~ a:b', or drop a column."
        )
    if log_price is None:
        return
    cause = "In willingness-to-pay space the price's weight is the scale of utility"
    if aliased := _dependent(population.matrix(rows), np.hstack([ones, log_price.population.matrix(rows)])):
        raise FormulaError(
            f"{cause}, and both differ by {population.coefs[aliased[0]]!r}. Take that out of the scale's formula, "
            "or drop its interaction with the price."
        )
    for term in scale.terms_of(Group):
        for other in log_price.terms_of(Group):
            if term.grouping.name == other.grouping.name and set(term.varying.names) & set(
                other.varying.names
            ):
                raise FormulaError(
                    f"{cause}, and it already varies over {term.grouping.name!r}. Take "
                    f"(1 | {term.grouping.name}) out of the scale's formula; the model is then the one that you mean."
                )


def refuse_absorbed_scale(scale: Predictor, utility: np.ndarray, rows: Rows, unit: str) -> None:
    """Refuse a scale whose work other values of the coefficients of the columns `utility` could do."""
    differences = utility - utility[first_rows(rows.frame, unit)]
    differences = differences / column_lengths(differences)
    # The rank of the utilities' derivatives is the same at nearly all coefficients, so any will do.
    coefficients = np.random.default_rng(0).uniform(1, 2, differences.shape[1])
    derivatives = scale.population.matrix(rows) * (differences @ coefficients)[:, None]
    if aliased := _dependent(derivatives, differences):
        raise FormulaError(
            f"The coefficients already differ by {scale.population.coefs[aliased[0]]!r}, so a scale that does is "
            "not identified. Let at least one attribute have the same coefficient throughout, as cost has in "
            "bf('y ~ cost + time:survey', 'scale ~ survey'), or leave the scale's formula out."
        )


def refuse_aliased_price(price: np.ndarray, others: Sequence[np.ndarray], rows: Rows, unit: str) -> None:
    """Refuse a price that follows from the other columns."""
    columns = np.column_stack([price, *others])
    differences = columns - columns[first_rows(rows.frame, unit)]
    if _dependent(differences[:, :1], differences[:, 1:]):
        raise FormulaError(
            f"Within each {unit}, the price follows from the other terms, so the choices do not show what money is "
            "worth. Drop one of those terms, such as the constants of alternatives whose prices never change."
        )
