"""Bayesian regressions as scikit-learn estimators. They need `pip install 'stanreg[sklearn]'`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, DataError
from stanreg.core.extras import require
from stanreg.design.table import as_frame
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.formula.bf import Formula, bf
from stanreg.formula.nodes import Binary, Name, deparse, variables
from stanreg.formula.update import sides
from stanreg.model.checked import FamilyLike, PriorLike
from stanreg.model.syntax import ResponseSyntax
from stanreg.model.weak_priors import weak_priors
from stanreg.posterior.labels import has_labels
from stanreg.priors.prior import as_priors
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group, read_bars

require("sklearn", "sklearn", "stanreg.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["BayesianClassifier", "BayesianRegressor"]

_SAMPLER_OPTIONS = ("seed", "chains", "iter", "cores", "control", "algorithm", "backend", "silent")


def _incomplete_factors(table: pd.DataFrame) -> list[str]:
    """The columns that declare a level which no row has."""
    return [name for name in table.select_dtypes("category") if table[name].value_counts().min() == 0]


def _keeping_levels(formula: Formula, table: pd.DataFrame) -> Formula:
    """The formula with `as.factor(f)` for each `factor(f)` that would drop a declared level, as R's does."""
    main = formula.main
    for name in _incomplete_factors(table):
        call = re.escape(f"factor({deparse(Name(name))})")
        main = re.sub(rf"(?<![\w.]){call}", r"as.\g<0>", main)
    return replace(formula, main=main)


def _without_unused_groups(formula: Formula, table: pd.DataFrame, family: FamilyLike) -> pd.DataFrame:
    """The table without the declared levels of grouping factors that have no rows: they are predicted as new."""
    declared = _incomplete_factors(table)
    if not declared:
        return table
    syntax = ResponseSyntax(formula, family, table)
    groups: set[str] = set()
    predictors = set(syntax.response_columns)
    for terms in (syntax.main, *syntax.further.values()):
        for kind, claimed in sort_terms(terms).items():
            for factors in claimed.terms:
                if kind is not Group:
                    predictors.update(kind.columns(factors))
                    continue
                for bar in read_bars(factors):
                    groups.update(bar.group.level_columns())
                    predictors.update(variables(bar.effects))
    unused = groups.intersection(declared) - predictors
    return table.assign(**{name: table[name].cat.remove_unused_categories() for name in unused})


def _unseen_labels(table: pd.DataFrame, fitted: pd.DataFrame) -> set[str]:
    """The text in the table that the same column of the fitted rows lacks."""
    names = table.select_dtypes(["object", "string"]).columns.intersection(fitted.columns)
    return {label for name in names for label in set(table[name]) - set(fitted[name])}


class _Estimator(BaseEstimator):
    def __init__(
        self, formula: str | Formula | None = None, *, family: FamilyLike | None = None, prior: PriorLike = None,
        seed: int | None = 1, chains: int = 4, iter: int = 2000, cores: int | None = None,
        control: Mapping[str, Any] | None = None, algorithm: str = "sampling", backend: str | None = None,
        silent: bool = True,
    ) -> None:  # fmt: skip
        self.formula = formula
        self.family = family
        self.prior = prior
        self.seed = seed
        self.chains = chains
        self.iter = iter
        self.cores = cores
        self.control = control
        self.algorithm = algorithm
        self.backend = backend
        self.silent = silent

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A table keeps its names and factors. An array's columns are x0, x1, ..."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_frame(X)
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset))
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        return frame.set_axis(list(names), axis=1).reset_index(drop=True)

    def _target(self, y: Any, dtype: Any) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)

    def _formula(self, columns: pd.Index) -> tuple[Formula, str]:
        """The whole formula, and its name for y."""
        given = "~ ." if self.formula is None else self.formula
        text = given if isinstance(given, str) else given.main
        left, right = sides(text if "~" in text else f"~ {text}")
        if left is None:
            left = Name(next(name for k in range(len(columns) + 1) if (name := "y" + "_" * k) not in columns))
        outcome = left.left if isinstance(left, Binary) and left.op == "|" else left
        if not isinstance(outcome, Name) or outcome.name in columns:
            raise ArgumentError(
                f"The formula's left side stands for y, so it must be a plain name that is no column of X, not "
                f"{deparse(outcome)!r}. Drop it from X, or write only the right side, as in '~ a + b'."
            )
        main = f"{deparse(left)} ~ {deparse(right)}"
        return bf(main) if isinstance(given, str) else replace(given, main=main), outcome.name

    def _sample(self, frame: pd.DataFrame, y: Any, family: str, labelled: bool) -> None:
        check_consistent_length(frame, y)
        if len(frame) < 2:
            raise ValueError("1 sample is too few. The model needs at least two.")
        formula, name = self._formula(frame.columns)
        formula = _keeping_levels(formula, frame)
        chosen = self.family or formula.family or family
        table = _without_unused_groups(formula, frame.assign(**{name: y}), chosen)
        # A fold may lack a declared level. That level keeps its coefficient, which then rests on the prior.
        draft = Model.unchecked(formula, table, chosen, prior=self.prior, drop_unused_levels=False)
        self._refuse_gaps(frame.filter(draft.data.columns))
        response = draft.response()
        if (has_labels(response) and "trials" not in response.additions) != labelled or draft.unit:
            raise ArgumentError(
                f"{type(self).__name__} needs a family for one {'label' if labelled else 'number'} a row, such as "
                f"{family!r}, not {response.family.name}."
            )
        priors = [*as_priors(self.prior), *weak_priors(draft)]
        model = Model(formula, table, chosen, prior=priors, drop_unused_levels=False)
        options = {key: getattr(self, key) for key in _SAMPLER_OPTIONS}
        self.fit_ = model.fit(**{key: value for key, value in options.items() if value is not None})

    def _refuse_gaps(self, frame: pd.DataFrame) -> None:
        for name in frame.columns[frame.isna().any()]:
            raise ValueError(
                f"Column {name!r} of X contains NaN. Drop those rows, or impute them in a Pipeline."
            )

    def _predicted(self, method: Callable[..., pd.DataFrame], X: Any, **options: Any) -> pd.DataFrame:
        """What a method of `Fit` gives for X. A fold may lack some groups, so new ones are allowed."""
        check_is_fitted(self, "fit_")
        frame = self._frame(X, reset=False)
        self._refuse_gaps(frame.filter(self.fit_.data.columns))
        try:
            return method(self.fit_, frame, allow_new_levels=True, seed=self.seed, **options)
        except DataError as error:
            if not any(repr(label) in str(error) for label in _unseen_labels(frame, self.fit_.data)):
                raise
            raise DataError(
                f"{error} If a fold may lack a level, declare the levels before splitting: give the column of X "
                "the type 'category', as with .astype('category')."
            ) from None


class BayesianClassifier(ClassifierMixin, _Estimator):
    """A Bayesian logistic, softmax or ordinal regression.

    Args:
        formula: Such as `"~ x + (1 | g)"`; by default every column. A left side only names y. The columns of
            an array are `x0`, `x1`, ...
        family: By default "bernoulli" for two classes, and "categorical" for more. An ordinal family takes
            the order of an ordered `Categorical`, or else that of `classes_`.
        prior: As in `brm`. Each coefficient that it leaves flat gets `normal(0, 2.5 / sd(x))`.
        seed: Governs all randomness. This and the other options are those of `brm`.

    Attributes:
        classes_: The labels, sorted. If y is a `Categorical`, they are all that it declares.
        fit_: The `Fit`.

    Examples:
        >>> from stanreg.sklearn import BayesianClassifier
        >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "no", "yes", "yes", "yes"]
        >>> BayesianClassifier(backend="stanli").fit(X, y).predict([[0], [7]]).tolist()
        ['no', 'yes']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior, and return the estimator."""
        frame = self._frame(X, reset=True)
        values = self._target(y, None)
        check_classification_targets(values)
        if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            labels = pd.Categorical(y)
        else:
            labels = pd.Categorical(values, ordered=True)
        self.classes_ = np.unique(values)
        if len(self.classes_) < len(labels.categories):
            self.classes_ = np.unique(labels.categories.to_numpy())
        if len(self.classes_) < 2:
            raise ValueError("y has only one class. The model needs at least two.")
        self._sample(frame, labels, "bernoulli" if len(self.classes_) == 2 else "categorical", labelled=True)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows x `classes_`: the posterior mean of each probability."""
        table = self._predicted(Fit.predict_proba, X)
        return table.to_numpy()[:, [table.columns.tolist().index(label) for label in self.classes_.tolist()]]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        places = self.predict_proba(X).argmax(axis=1)
        return self.classes_[places]


class BayesianRegressor(RegressorMixin, _Estimator):
    """A Bayesian regression of numbers.

    Args:
        formula: Such as `"~ x + (1 | g)"`; by default every column. A left side only names y. The columns of
            an array are `x0`, `x1`, ...
        family: By default "gaussian".
        prior: As in `brm`. Each coefficient that it leaves flat gets `normal(0, 2.5 / sd(x))`, with the scale
            times `sd(y)` under the identity link.
        seed: Governs all randomness. This and the other options are those of `brm`.

    Attributes:
        fit_: The `Fit`.

    Examples:
        >>> from stanreg.sklearn import BayesianRegressor
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [1.2, 1.9, 3.1, 3.8, 5.1, 6.0]
        >>> BayesianRegressor(backend="stanli").fit(X, y).predict([[7]]).round().tolist()
        [7.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior, and return the estimator."""
        self._sample(self._frame(X, reset=True), self._target(y, float), "gaussian", labelled=False)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The posterior mean of each row's expected response."""
        return self._predicted(Fit.fitted, X, probs=())["Estimate"].to_numpy(copy=True)
