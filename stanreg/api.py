"""The functions that describe, fit, open or compare models in one call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from stanreg.core.arguments import PathLike, entry_point, given
from stanreg.fit.fit import Fit
from stanreg.fit.model import Model
from stanreg.fit.selection import Projection
from stanreg.inference import averaging
from stanreg.inference.comparison import ranking, weights_of
from stanreg.inference.evidence import BayesFactor, probabilities, ratio
from stanreg.inference.fitting import OF_FIT, OF_MODEL
from stanreg.model.checked import FamilyLike, FormulaLike, PriorLike, StanvarLike
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.evidence.bridge import Bridge
from stanreg.posterior.prediction import PREDICTING
from stanreg.posterior.state import Names
from stanreg.posterior.summaries import PROBS, Summariser
from stanreg.results import figures
from stanreg.results.tables import contents
from stanreg.results.tables.formats import ModelTable
from stanreg.storage.fits import load_state

if TYPE_CHECKING:
    from stanreg.plots.style import Figure

Compared = Fit | Criterion
Tabulated: TypeAlias = Fit | Projection | pd.DataFrame


@entry_point
def brm(
    formula: FormulaLike, data: Any, family: FamilyLike = "gaussian", *, prior: PriorLike = None,
    knots: Mapping[str, Any] | None = None,
    stanvars: StanvarLike = None, sample_prior: str | bool = "no", reformulate: bool = True,
    data2: Mapping[str, Any] | None = None,
    drop_unused_levels: bool = True, chains: int = 4, iter: int = 2000, warmup: int | None = None, thin: int = 1,
    cores: int | None = None, threads: int | None = None, init: Any = None, control: Mapping[str, Any] | None = None,
    seed: int | None = None, algorithm: str = "sampling", backend: str | None = None, silent: bool = False,
    file: PathLike | None = None, file_refit: str = "on_change",
) -> Fit:  # fmt: skip
    """Fit a Bayesian regression model. This is `Model(...).fit(...)` in one call.

    Returns:
        The fit, after a `StanregWarning` for each sign that its draws cannot be trusted. Print it for a summary.

    Examples:
        >>> import stanreg
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.2, 1.9, 3.4, 3.8, 5.1, 6.3]}
        >>> slope = stanreg.prior("normal(0, 5)", class_="b")
        >>> fit = stanreg.brm("y ~ x", data, prior=slope, backend="stanli", seed=1, silent=True)
        >>> fit.fixef().index.tolist()
        ['Intercept', 'x']
    """
    return Model(formula, data, family, **given(locals(), OF_MODEL)).fit(**given(locals(), OF_FIT))


@entry_point
def stancode(
    formula: FormulaLike, data: Any, family: FamilyLike = "gaussian", *, generated: Iterable[str] = (),
    knots: Mapping[str, Any] | None = None,
    tuned: bool = False, prior: PriorLike = None, stanvars: StanvarLike = None, sample_prior: str | bool = "no",
    reformulate: bool = True, data2: Mapping[str, Any] | None = None,
    drop_unused_levels: bool = True,
) -> str:  # fmt: skip
    """The Stan program of a model, without fitting it.

    Returns:
        The program's text.

    Examples:
        >>> import stanreg
        >>> "poisson" in stanreg.stancode("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 7]}, "poisson")
        True
    """
    return Model(formula, data, family, **given(locals(), OF_MODEL)).stancode(generated, tuned=tuned)


@entry_point
def standata(
    formula: FormulaLike, data: Any, family: FamilyLike = "gaussian", *, generated: Iterable[str] = (),
    knots: Mapping[str, Any] | None = None,
    tuned: bool = False, prior: PriorLike = None, stanvars: StanvarLike = None, sample_prior: str | bool = "no",
    reformulate: bool = True, data2: Mapping[str, Any] | None = None,
    drop_unused_levels: bool = True,
) -> dict[str, Any]:  # fmt: skip
    """The data for the program that `stancode` gives.

    Returns:
        Numbers and arrays, by their Stan names.

    Examples:
        >>> import stanreg
        >>> stanreg.standata("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 7]}, "poisson")["N"]
        3
    """
    return Model(formula, data, family, **given(locals(), OF_MODEL)).standata(generated, tuned=tuned)


@entry_point
def default_prior(
    formula: FormulaLike, data: Any, family: FamilyLike = "gaussian", *, prior: PriorLike = None,
    knots: Mapping[str, Any] | None = None,
    stanvars: StanvarLike = None, sample_prior: str | bool = "no", reformulate: bool = True,
    data2: Mapping[str, Any] | None = None,
    drop_unused_levels: bool = True,
) -> pd.DataFrame:  # fmt: skip
    """Every prior that a model takes, with its default. It also answers for a model whose posterior is improper.

    Returns:
        A row for each class and coefficient that `prior` can name. "" is flat, or the prior of a broader row.

    Examples:
        >>> import stanreg
        >>> sorted(set(stanreg.default_prior("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 7]})["class"]))
        ['Intercept', 'b', 'sigma']
    """
    return Model.unchecked(formula, data, family, **given(locals(), OF_MODEL)).default_prior()


@entry_point
def load(path: PathLike, family: FamilyLike | None = None) -> Fit:
    """Open a saved fit. No code in the file is run, and no compiler is needed.

    Args:
        path: The file, with or without `.stanreg`.
        family: A custom family with its callables, or a family defined outside stanreg; or a list of them.

    Returns:
        The fit, as it was saved.

    Examples:
        >>> path = fit.save("saved.stanreg")
        >>> stanreg.load(path).fixef().equals(fit.fixef())
        True
    """
    return Fit(load_state(path, family, Model))


def _states(fits: Any, kinds: Any = Fit) -> Any:
    """The same dict, list or single item, with the state of each item of these `kinds` in its place."""
    if isinstance(fits, Mapping):
        return {name: _states(one, kinds) for name, one in fits.items()}
    if isinstance(fits, list | tuple):
        return [_states(one, kinds) for one in fits]
    return fits._state if isinstance(fits, kinds) else fits


@entry_point
def loo_compare(
    fits: Compared | Sequence[Compared] | Mapping[Any, Compared], *more: Compared | str,
    criterion: str | None = None, model_names: Sequence[Any] | None = None,
) -> pd.DataFrame:  # fmt: skip
    """Rank models of the same observations by expected log predictive density (elpd).

    Args:
        fits: A dict or list of fits, or of their criteria; or the first of several.
        more: The others, if they are given one by one.
        criterion: "loo" (the default for fits), "waic" or "kfold". A stored one is used, or else it is computed.

    Returns:
        A row a model, best first. `elpd_diff` is its distance from the best, with the standard error `se_diff`.

    Examples:
        >>> stanreg.loo_compare({"flat": fit.update("y ~ 1"), "slope": fit}).index.tolist()
        ['slope', 'flat']
    """
    return ranking(_states(fits), _states(more), criterion, model_names)


@entry_point
def model_weights(
    fits: Compared | Sequence[Compared] | Mapping[Any, Compared], *more: Compared | str,
    weights: str = "stacking", model_names: Sequence[Any] | None = None, seed: int | None = 1,
) -> pd.Series:  # fmt: skip
    """Weights for averaging the predictions of several models.

    Args:
        fits: A dict or list of fits, or of their criteria; or the first of several.
        more: The others, if they are given one by one.
        weights: "stacking" finds the mixture that predicts best. "loo", "waic" and "kfold" are proportional
            to the exponential of each elpd, and "pseudobma" also allows for the uncertainty of loo's.
        seed: For the Bayesian bootstrap of "pseudobma".

    Returns:
        A weight for each model. They sum to one.

    Examples:
        >>> stanreg.model_weights({"flat": fit.update("y ~ 1"), "slope": fit}).idxmax()
        'slope'
    """
    return weights_of(_states(fits), _states(more), weights, model_names, seed)


@entry_point
def pp_average(
    fits: Fit | Sequence[Fit] | Mapping[Any, Fit], *more: Fit, weights: Any = "stacking",
    method: str = "posterior_predict", newdata: Any = None, summary: bool = True, robust: bool = False,
    probs: Sequence[float] = PROBS, model_names: Sequence[Any] | None = None, re_formula: Any = None,
    allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
    draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
    incl_autocor: bool = True, backend: str | None = None,
) -> pd.DataFrame | Any:  # fmt: skip
    """Predictions averaged over several models, each of which gives a share of the draws equal to its weight.

    Args:
        fits: A dict or list of fits to the same observations, or the first of several.
        more: The others, if they are given one by one.
        weights: A kind of `model_weights`, or a number for each model.
        method: "posterior_predict", "posterior_epred" or "predictive_error".
        ndraws: The number of draws from all models together; by default, as many as the smallest fit has.
        draw_ids: The `.draw` numbers to share out among the models, in place of `ndraws`.

    Returns:
        A table like that of `predict`, with the weights in `attrs["weights"]`; with `summary=False`, an array of
        draws x rows, model after model.

    Examples:
        >>> stanreg.pp_average(fit, fit.update("y ~ 1"), weights=[3, 1]).shape
        (60, 4)
    """
    options = given(locals(), PREDICTING, None)
    summariser = Summariser(probs, robust) if summary else None
    return averaging.pp_average(
        _states(fits), _states(more), model_names, weights, method, newdata, summariser, options
    )


@entry_point
def bayes_factor(a: Fit | Bridge, b: Fit | Bridge, *, log: bool = False, seed: int | None = 1) -> BayesFactor:
    """The ratio of two models' marginal likelihoods, by bridge sampling. Every prior must be proper.

    Args:
        a: A fit, or its `bridge_sampler()`.
        b: Another of the same observations.
        log: Give the ratio's logarithm, which cannot overflow.

    Returns:
        A float, above one if the data favour `a`. Its `error` is the Monte Carlo standard error of its log.

    Examples:
        >>> slope = fit.update("y ~ x", prior=stanreg.prior("normal(0, 1)"))
        >>> stanreg.bayes_factor(slope, fit.update("y ~ 1")) > 100
        True
    """
    return ratio(_states(a), _states(b), log, seed)


@entry_point
def post_prob(
    fits: Fit | Bridge | Sequence[Fit | Bridge] | Mapping[Any, Fit | Bridge], *more: Fit | Bridge,
    prior_prob: Sequence[float] | Mapping[Any, float] | None = None, model_names: Sequence[Any] | None = None,
    seed: int | None = 1,
) -> pd.Series:  # fmt: skip
    """The posterior probabilities of models of the same observations. Every prior must be proper.

    Args:
        fits: A dict or list of fits, or of their `bridge_sampler()`; or the first of several.
        more: The others, if they are given one by one.
        prior_prob: The models' prior probabilities, in order or by label; equal by default.

    Returns:
        A probability for each model. They sum to one.

    Examples:
        >>> slope = fit.update("y ~ x", prior=stanreg.prior("normal(0, 1)"))
        >>> stanreg.post_prob({"flat": fit.update("y ~ 1"), "slope": slope}).idxmax()
        'slope'
    """
    return probabilities(_states(fits), _states(more), prior_prob, model_names, seed)


@entry_point
def mcmc_plot(
    fits: Fit | Sequence[Fit] | Mapping[Any, Fit], type: str = "intervals", *, variable: Names = None,
    regex: bool = False, prob: float | None = None, prob_outer: float | None = None, point_est: str | None = None,
    bins: int | None = None, lags: int | None = None, ax: Any = None,
) -> Figure:  # fmt: skip
    """Plot the parameters of one fit, or of several side by side.

    By default "intervals" and "areas" show the coefficients but the intercept, and other types all of the summary.

    Args:
        fits: A fit. The types "intervals" and "areas" also take a dict or list of them.
        type: "intervals", "areas", "hist", "dens", "dens_overlay", "combo", "trace", "rank", "acf" or "pairs".
        prob: The mass of the inner interval of "intervals" and "areas", or of the HDI of "hist".

    Returns:
        A Matplotlib figure.

    Examples:
        >>> figure = stanreg.mcmc_plot({"by group": fit, "pooled": fit.update("y ~ x")}, variable="b_x")
    """
    return figures.mcmc_plot(_states(fits), type, variable, regex, given(locals(), figures.OF_MCMC, None), ax)


@entry_point
def model_table(
    fits: Tabulated | Sequence[Tabulated] | Mapping[Any, Tabulated], *,
    keep: str | Sequence[str] | None = None, drop: str | Sequence[str] | None = None,
    exponentiate: bool | Sequence[bool] = False, labels: Mapping[Any, str] | None = None, digits: int | None = None,
    prob: float = 0.95, model_names: Sequence[Any] | None = None,
) -> ModelTable:  # fmt: skip
    """Set models or their effects side by side for a paper, with a column for each category.

    Args:
        fits: A fit, a projection, or a table of effects such as that of `avg_comparisons`; or a dict or list of them.
        keep: Show only the terms in which this regular expression, or one of several, is found. A Cox model's
            intercept is shown only if `keep` finds it.
        drop: Leave out the terms in which it is found.
        exponentiate: Show coefficients on a log or logit scale as odds, rate, hazard, time or other ratios, and
            say which; for all fits, or for each.
        labels: What to show in place of a term or a category, as in `{"x": "Dose (mg)"}`.
        digits: The number of decimals. By default each cell has as many as its error needs, as in the summary.

    Returns:
        A `ModelTable`, with `.data`, `.to_latex()`, `.to_html()`, `.to_markdown()` and `.to_docx(path)`.

    Examples:
        >>> table = stanreg.model_table({"Mode": nominal}, exponentiate=True, labels={"x": "Income"})
        >>> table.data.loc["Income", "Mode"].index.tolist()
        ['car', 'walk']
    """
    sources = _states(fits, Fit | Projection)
    return contents.model_table(sources, exponentiate, labels, digits, prob, model_names, keep, drop)
