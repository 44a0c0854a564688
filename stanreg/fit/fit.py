"""`Fit`: what `brm` returns. Each method states its arguments, and hands the work to the layers below."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from stanreg.core.arguments import UNCHANGED, PathLike, entry_points, given
from stanreg.core.errors import choose
from stanreg.engine.job import Settings
from stanreg.fit.selection import Selection
from stanreg.inference import criteria, evidence, future
from stanreg.inference.fitting import OF_MODEL, OF_SAMPLER, fit_model
from stanreg.inference.revision import relevelled, revised
from stanreg.inference.selection import varsel
from stanreg.model.checked import FamilyLike, FormulaLike, PriorLike, StanvarLike
from stanreg.plots.effect_table import EffectTable, effect_table
from stanreg.plots.effects import ConditionalEffects
from stanreg.posterior import distribution, quantities, summaries
from stanreg.posterior.checks.residuals import residuals
from stanreg.posterior.criteria.criterion import Criterion
from stanreg.posterior.effects import tidy
from stanreg.posterior.effects.datagrid import datagrid
from stanreg.posterior.effects.grids import Covariates
from stanreg.posterior.effects.markets import Market
from stanreg.posterior.effects.part_worths import importances, part_worths
from stanreg.posterior.effects.question import OWN_OPTIONS, EffectQuestion
from stanreg.posterior.effects.surplus import Surplus
from stanreg.posterior.effects.willingness import willingness_to_pay
from stanreg.posterior.evidence import bridge, sensitivity
from stanreg.posterior.groups import variance_components
from stanreg.posterior.labels import label_probabilities, most_probable, require_labels
from stanreg.posterior.membership import membership
from stanreg.posterior.prediction import PREDICTING, Prediction
from stanreg.posterior.state import FitState, Names
from stanreg.posterior.summaries import PROBS, Summariser, interval_summariser
from stanreg.posterior.user_stan.exposed import StanFunction, exposed_functions
from stanreg.priors.table import used_table
from stanreg.results import categories, estimates, figures, heterogeneity, tree
from stanreg.results.checks import CheckTable, check_table
from stanreg.results.effects import conditional_effects
from stanreg.results.hypotheses import hypothesis_table
from stanreg.results.scores import Scored
from stanreg.results.smooths import conditional_smooths
from stanreg.results.summary import Summary, summarise
from stanreg.results.survival import survival_curves
from stanreg.storage import export
from stanreg.storage.atomic import as_path
from stanreg.storage.fits import write_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from stanreg.plots.style import Figure


def _predicting(arguments: Mapping[str, Any], *more: str) -> dict[str, Any]:
    """The options of the predictor, and any `more`, among a method's `locals()`."""
    return given(arguments, [*PREDICTING, *more], None)


@entry_points
class Fit:
    """A fitted model, with the methods of brms and marginaleffects. `brm`, `Model.fit` and `load` make one.

    Attributes:
        model: The `Model` that was fitted.
        draws: The draws. `as_draws_df` gives them as a table.
        stats: The sampler's `lp__`, `divergent__` and their kin, each chains x draws.
        info: How the run was made; None if the draws were supplied.
        reformulations: The faster forms of the model that Stan sampled.
        criteria: What `add_criterion` stored.
        imputations: The number of data sets that `brm_multiple` pooled.
        file: Where `file=` keeps the fit.

    Examples:
        The methods' examples use these data and fits.

        >>> import numpy as np, pandas as pd, stanreg
        >>> rng = np.random.default_rng(1)
        >>> d = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "g": list("abcdef") * 10})
        >>> d["y"], d["mode"] = rng.normal(d.x), rng.choice(["bus", "car", "walk"], 60)
        >>> quick = {"backend": "stanli", "chains": 2, "iter": 1000, "seed": 1, "silent": True}
        >>> fit = stanreg.brm("y ~ x + (1 | g)", d, **quick)
        >>> nominal = stanreg.brm("mode ~ x + z", d, "categorical", **quick)
        >>> trips = pd.DataFrame({"trip": np.arange(180) // 3, "mode": ["bus", "car", "walk"] * 60})
        >>> trips["cost"] = rng.uniform(1, 4, 180)
        >>> trips["chosen"] = (trips.cost - rng.gumbel(size=180)).groupby(trips.trip).rank() == 1
        >>> choices = stanreg.brm("chosen ~ mode + cost", trips, stanreg.choice("trip", "mode"), **quick)
    """

    def __init__(self, state: FitState) -> None:
        self._state, self.model, self.draws, self.stats = state, state.model, state.draws, state.stats
        self.info, self.reformulations, self.criteria = state.info, state.reformulations, state.criteria
        self.imputations, self.file = state.imputations, state.file

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _predict(self, arguments: Mapping[str, Any]) -> Prediction:
        return self._state.prediction(arguments["newdata"], **_predicting(arguments))

    def _question(self, arguments: Mapping[str, Any], **purpose: Any) -> EffectQuestion:
        options = _predicting(arguments, "group_effects", *OWN_OPTIONS)
        return EffectQuestion(self._state, arguments["newdata"], options, **purpose)

    def _market(self, arguments: Mapping[str, Any]) -> Market:
        options = _predicting(arguments, "group_effects", *OWN_OPTIONS)
        return Market(self._state, arguments["newdata"], options, arguments.get("scenario"))

    def _on_rows(self, arguments: Mapping[str, Any]) -> tuple[Prediction, pd.DataFrame]:
        return tidy.on_rows(self._state, arguments["newdata"], _predicting(arguments))

    # The model and its draws

    @property
    def data(self) -> pd.DataFrame:
        """The rows and columns that the model uses."""
        return self.model.data

    @property
    def settings(self) -> Settings:
        """The sampler's options, from which a refit starts."""
        return self._state.settings

    @property
    def rhats(self) -> pd.DataFrame:
        """R-hat within each data set of `brm_multiple`: a row a data set, counted from 1, and a column a parameter."""
        return estimates.rhats(self._state)

    def nobs(self) -> int:
        """Count the observations that the model uses: its rows, or in a choice model its situations.

        Returns:
            Their number, after dropping those with a missing value.

        Examples:
            >>> fit.nobs()
            60
        """
        return self._state.model.observation_count

    def ndraws(self) -> int:
        """Count the draws.

        Returns:
            Their number, over all chains.

        Examples:
            >>> fit.ndraws()
            1000
        """
        return len(self.draws)

    def variables(self) -> list[str]:
        """List the parameters.

        Returns:
            The names of all parameters in the draws.

        Examples:
            >>> fit.variables()[:2]
            ['b_Intercept', 'b_x']
        """
        return self._state.select(None)

    def select(self, variable: Names, regex: bool = False) -> list[str]:
        """Find parameters by name, stem or pattern.

        Returns:
            The names that match.

        Examples:
            >>> fit.select("^b_", regex=True)
            ['b_Intercept', 'b_x']
        """
        return self._state.select(variable, regex)

    def as_draws_df(self, variable: Names = None, regex: bool = False) -> pd.DataFrame:
        """The draws under their public names.

        Returns:
            A row a draw and a column a parameter, with `.chain`, `.iteration` and `.draw` counted from 1.
            The whole table also has `lprior`, the log prior density.

        Examples:
            >>> fit.as_draws_df("b_x").columns.tolist()
            ['b_x', '.chain', '.iteration', '.draw']
        """
        return estimates.draws_table(self._state, variable, regex)

    def to_arviz(
        self, log_lik: bool = False, posterior_predictive: bool = False, *, seed: int | None = None,
    ) -> Any:  # fmt: skip
        """Hand the fit to ArviZ.

        ArviZ needs numbers, so a response with text labels is given as positions in the coordinate `category`.

        Args:
            log_lik: Add each observation's log likelihood, as `arviz.loo` needs.
            posterior_predictive: Add a replicate of the responses for each draw.

        Returns:
            An `InferenceData` under ArviZ 0.23, or a `DataTree` under 1.x.

        Examples:
            >>> fit.to_arviz(log_lik=True).posterior["b_x"].shape
            (2, 500)
        """
        from stanreg.results.inference_data import to_arviz  # xarray is slow to import.

        return to_arviz(self._state, log_lik, posterior_predictive, seed)

    def prior_summary(self) -> pd.DataFrame:
        """The priors that were used.

        Returns:
            A row for each class and coefficient, with its prior and whether that was the user's or a default. "" is
            flat.

        Examples:
            >>> "sigma" in set(fit.prior_summary()["class"])
            True
        """
        self._state.require_unedited("prior_summary()")
        return used_table(self.model.assigned)

    def stancode(self, *, tuned: bool = False) -> str:
        """The model's Stan program.

        Returns:
            The program's text.

        Examples:
            >>> "sigma" in fit.stancode()
            True
        """
        self._state.require_unedited("stancode()")
        return export.stancode(self.model, tuned=tuned)

    def standata(self, *, tuned: bool = False) -> dict[str, Any]:
        """The data for the program that `stancode` gives.

        Returns:
            Numbers and arrays, by their Stan names.

        Examples:
            >>> fit.standata()["N"]
            60
        """
        return export.standata(self.model, tuned=tuned)

    def expose_functions(self, backend: str | None = None) -> dict[str, StanFunction]:
        """Call the Stan functions of the model's `stanvars` from Python.

        They broadcast over arrays of arguments. CmdStan compiles each on its first call.

        Returns:
            Callables by name.

        Examples:
            >>> twice = stanreg.stanvar(scode="real twice(real v) { return 2 * v; }", block="functions")
            >>> float(fit.update("y ~ x", stanvars=twice).expose_functions()["twice"](1.5))
            3.0
        """
        return exposed_functions(self.model.stanvars, backend or self.settings.backend)

    def save(self, path: PathLike) -> Path:
        """Write the fit to one file, which `stanreg.load` opens.

        Args:
            path: The file. Only another fit is ever replaced.

        Returns:
            The path.

        Examples:
            >>> fit.save("first.stanreg").name
            'first.stanreg'
        """
        write_fit(self._state, target := as_path(path, "path"))
        return target

    # Other fits from this one

    def update(
        self, formula: FormulaLike | None = None, newdata: Any = None, family: FamilyLike | None = None, *,
        knots: Mapping[str, Any] | None = UNCHANGED,
        prior: PriorLike = UNCHANGED, stanvars: StanvarLike = UNCHANGED, sample_prior: str | bool = UNCHANGED,
        reformulate: bool = UNCHANGED, data2: Mapping[str, Any] | None = UNCHANGED,
        drop_unused_levels: bool = UNCHANGED, chains: int = UNCHANGED,
        iter: int = UNCHANGED, warmup: int | None = UNCHANGED, thin: int = UNCHANGED, cores: int | None = UNCHANGED,
        threads: int | None = UNCHANGED, init: Any = UNCHANGED, control: Mapping[str, Any] | None = UNCHANGED,
        seed: int | None = UNCHANGED, algorithm: str = UNCHANGED, backend: str = UNCHANGED, silent: bool = UNCHANGED,
        file: PathLike | None = None, file_refit: str = "on_change",
    ) -> Fit:  # fmt: skip
        """Fit again with some things changed, and all else as it was, the sampler's options too.

        Args:
            formula: A new formula, in which `.` stands for the same side of the old one: `". ~ . + z"`.
            newdata: Other data. Without, the model keeps its rows.
            prior: Each replaces the old prior of the same class and coefficient. Old priors that no longer match a
                parameter are dropped.

        Returns:
            A new fit.

        Examples:
            >>> fit.update(". ~ . + z").fixef().index.tolist()
            ['Intercept', 'x', 'z']
        """
        changes = given(locals(), [*OF_MODEL, *OF_SAMPLER])
        model, settings = revised(self._state, formula, newdata, family, changes)
        return Fit(fit_model(model, vars(settings) | {"file": file, "file_refit": file_refit}))

    def relevel(self, refcat: Any) -> Fit:
        """The same softmax fit against another reference category, without refitting.

        Predictions do not change. The priors and the Stan program keep the reference that they were written for, in
        any refit too.

        Args:
            refcat: The new reference category, or "sum" for deviations from the mean of all.

        Returns:
            A fit whose coefficients and group effects are differences from `refcat`.

        Examples:
            >>> "mubus_x" in nominal.relevel("walk").fixef().index
            True
        """
        return Fit(relevelled(self._state, refcat))

    # Parameters

    def summary(
        self, prob: float = 0.95, robust: bool = False, probs: Sequence[float] | None = None, digits: int | None = None,
    ) -> Summary:  # fmt: skip
        """What printing the fit shows: estimates, intervals, R-hat, effective sample sizes and any sampler problem.

        Args:
            probs: The two ends of a central interval, in place of `prob`.
            digits: The decimals to print; by default, enough for two significant digits of each error.

        Returns:
            An object that prints, with the tables `fixed`, `random` and `spec_pars`, and the list `problems`.

        Examples:
            >>> fit.summary(prob=0.9).fixed.columns[2:4].tolist()
            ['l-90% CI', 'u-90% CI']
        """
        return summarise(self._state, prob, robust, probs, digits)

    def fixef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, pars: Names = None,
    ) -> pd.DataFrame:  # fmt: skip
        """The population-level coefficients.

        Returns:
            A row a coefficient, with `Estimate`, `Est.Error` and the quantiles; with `summary=False`, a row a draw.

        Examples:
            >>> fit.fixef(probs=[0.05, 0.95]).columns.tolist()
            ['Estimate', 'Est.Error', 'Q5', 'Q95']
        """
        return estimates.fixef(self._state, Summariser(probs, robust) if summary else None, pars)

    def vcov(self, correlation: bool = False, pars: Names = None) -> pd.DataFrame:
        """The posterior covariances of the population-level coefficients.

        Args:
            correlation: Correlations in place of covariances.

        Returns:
            A square table.

        Examples:
            >>> fit.vcov().shape
            (2, 2)
        """
        draws = estimates.fixef(self._state, None, pars)
        return draws.corr() if correlation else draws.cov()

    def ranef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, groups: Names = None,
    ) -> dict[str, Any]:  # fmt: skip
        """The group-level effects.

        Returns:
            For each grouping factor, a table indexed by level and coefficient; with `summary=False`, an array of
            draws x levels x coefficients in the same order.

        Examples:
            >>> fit.ranef(summary=False)["g"].shape
            (1000, 6, 1)
        """
        summariser = Summariser(probs, robust) if summary else None
        return estimates.by_level(self._state, "ranef", summariser, groups)

    def coef(
        self, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, groups: Names = None,
    ) -> dict[str, Any]:  # fmt: skip
        """Each level's coefficients: population-level plus group-level effects.

        Returns:
            For each grouping factor, a table indexed by level and coefficient; with `summary=False`, an array of
            draws x levels x coefficients in the same order.

        Examples:
            >>> fit.coef(summary=False)["g"].shape
            (1000, 6, 2)
        """
        return estimates.by_level(self._state, "coef", Summariser(probs, robust) if summary else None, groups)

    def VarCorr(self, robust: bool = False, probs: Sequence[float] = PROBS) -> dict[str, pd.DataFrame]:
        """The standard deviations, correlations and covariances of group-level effects and residuals.

        Returns:
            A table for each grouping factor, and `residual__`. `.loc["sd"]` has a row for each effect;
            `.loc["cor"]` and `.loc["cov"]` have one for each pair.

        Examples:
            >>> fit.VarCorr()["g"].loc["sd"].shape
            (1, 4)
        """
        return variance_components(self.model, self.draws, Summariser(probs, robust))

    def icc(
        self, *, conf_level: float = 0.95, summary: bool = True, resp: str | None = None
    ) -> pd.DataFrame | Any:
        """Each grouping factor's share of the (latent) variance that the population-level terms leave.

        In a meta-analysis, with `se()`, it is I²: the share that is not sampling error.

        Returns:
            A row for each grouping factor, with the posterior median `estimate`, `conf_low` and `conf_high`; with
            `summary=False`, an array of draws x those rows.

        Examples:
            >>> fit.icc().index.tolist()
            ['g']
        """
        return heterogeneity.icc(self._state, conf_level, summary, resp)

    def plot_forest(
        self, label: str | None = None, *, conf_level: float = 0.95, transform: str | None = None,
        resp: str | None = None, seed: int | None = 1, ax: Axes | None = None,
    ) -> Figure:  # fmt: skip
        """Draw a meta-analysis: each study observed and shrunk, the mean, and the prediction for a new study.

        Args:
            label: The column that names the rows; by default, the grouping factors do.
            transform: "exp" shows log ratios as ratios, on a log axis.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> meta = stanreg.brm("y | se(0.5) ~ (1 | g)", d.head(6), **quick)
            >>> figure = meta.plot_forest()
        """
        return heterogeneity.plot_forest(self._state, label, conf_level, transform, resp, seed, ax)

    def posterior_summary(
        self, variable: Names = None, *, regex: bool = False, point: str | None = None, interval: str = "eti",
        probs: Sequence[float] = PROBS, robust: bool = False,
    ) -> pd.DataFrame:  # fmt: skip
        """Summaries of any parameters; by default, of all.

        Args:
            point: "mean" (the default), "median" or "mode".
            interval: "eti" for quantiles, or "hdi" for the shortest interval that holds the mass between `probs`.
                Its columns are named as `l-95% HDI` and `u-95% HDI`.

        Returns:
            A row a parameter, with `Estimate`, `Est.Error` and the quantiles.

        Examples:
            >>> fit.posterior_summary("r_g", point="median", interval="hdi").shape
            (6, 4)
        """
        names = self._state.select(variable, regex)
        return Summariser(probs, robust, point, interval).frame(self.draws.take(names), names)

    def describe_posterior(
        self, variable: Names = None, *, regex: bool = False, rope: tuple[float, float] | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:  # fmt: skip
        """What a paper reports of each parameter; by default, of those in the summary.

        Args:
            rope: A region of practical equivalence, such as (-0.1, 0.1), in the parameters' own units.

        Returns:
            A row a parameter, with `median`, `conf_low`, `conf_high`, `pd` (the probability of its likelier sign),
            `p_rope` (the share of all draws within `rope`, if that is given), `rhat`, `ess_bulk` and `ess_tail`.

        Examples:
            >>> fit.describe_posterior(rope=(-0.1, 0.1)).loc["b_x", ["pd", "p_rope"]].tolist()
            [1.0, 0.0]
        """
        names = self._state.headline if variable is None else self._state.select(variable, regex)
        return estimates.describe_posterior(self._state, names, interval_summariser(prob, True), rope)

    def summarise_draws(self, variable: Names = None, regex: bool = False) -> pd.DataFrame:
        """Summaries and convergence diagnostics of any parameters; by default, of all.

        Returns:
            A row a parameter, with its mean, median, spread, quantiles, R-hat and effective sample sizes.

        Examples:
            >>> bool(fit.summarise_draws("b_x").loc["b_x", "rhat"] < 1.1)
            True
        """
        return estimates.summarise_draws(self._state, self._state.select(variable, regex))

    def autocorrelation(
        self, lags: int | Sequence[int] = 20, variable: Names = None, regex: bool = False,
    ) -> pd.DataFrame:  # fmt: skip
        """Autocorrelations within chains; by default, of the summary's parameters.

        Args:
            lags: The largest lag, or a list of lags.

        Returns:
            A row a lag and a column a parameter.

        Examples:
            >>> fit.autocorrelation([1, 5], "b_x").shape
            (2, 1)
        """
        names = self._state.headline if variable is None else self._state.select(variable, regex)
        return summaries.autocorrelation(self.draws, names, lags)

    def hypothesis(
        self, hypothesis: str | Sequence[str] | Mapping[str, str], class_: str | None = "b", group: str = "",
        scope: str = "standard", alpha: float = 0.05, robust: bool = False, seed: int | None = None,
        probs: Sequence[float] | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """The evidence for claims such as `"mu3_x > mu2_x"`, `"x = 0"`, `"a > 0 & b > a"` or `"-1 < x < 0"`.

        Args:
            hypothesis: One, a list, or a dict of them by name.
            class_: The prefix that the names leave out, such as "b" or "sd"; "" for full names.
            group: The grouping factor, for the classes "sd" and "cor" and for `scope`.
            scope: "ranef" or "coef" asks about each level of `group`, by the names in those tables.
            alpha: The interval leaves out this much in all for `=`, and on each side for `<` and `>`.
            seed: For the prior draws behind the evidence ratio of `=`, which needs `sample_prior="yes"`.
            probs: The quantiles for `CI.Lower` and `CI.Upper`, in place of those that `alpha` gives.

        Returns:
            A row a hypothesis, with the estimate and interval of its left side minus its right, `Evid.Ratio` and
            `Post.Prob`. Joint and interval hypotheses add `Prior.Prob` and `Bayes.Factor`, under proper priors.

        Examples:
            >>> float(fit.hypothesis("x > 0")["Post.Prob"].iloc[0])
            1.0
        """
        return hypothesis_table(self._state, hypothesis, class_, group, scope, alpha, robust, seed, probs)

    # Predictions

    def fitted(
        self, newdata: Any = None, *, scale: str = "response", dpar: str | None = None, nlpar: str | None = None,
        summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, re_formula: Any = None,
        allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
        incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame | Any:  # fmt: skip
        """Summaries of the expected response.

        Args:
            scale: "response", or "linear" for the linear predictor.

        Returns:
            A row for each row of the data, or for each row and category, with `Estimate`, `Est.Error` and the
            quantiles; with `summary=False`, an array of draws x rows.

        Examples:
            >>> fit.fitted({"x": [0, 1]}, re_formula="~0").columns.tolist()
            ['Estimate', 'Est.Error', 'Q2.5', 'Q97.5']
        """
        choose("scale", scale, ("response", "linear"))
        compute = quantities.expectation if scale == "response" else quantities.linear_predictor
        quantity = compute(self._predict(locals()), dpar, nlpar)
        return quantity.table(Summariser(probs, robust)) if summary else quantity.array()

    def predict(
        self, newdata: Any = None, *, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame | Any:  # fmt: skip
        """Summaries of new responses. For categories, `Estimate` is how often each one was drawn.

        Returns:
            A row for each row of the data, or for each row and category, with `Estimate`, `Est.Error` and the
            quantiles; with `summary=False`, an array of draws x rows.

        Examples:
            >>> fit.predict({"x": [0], "g": ["new"]}, allow_new_levels=True, seed=1).shape
            (1, 4)
        """
        if not summary:
            return quantities.predicted_responses(self._predict(locals()))
        return quantities.simulation(self._predict(locals()), numeric=True).table(Summariser(probs, robust))

    def pp_mixture(
        self, newdata: Any = None, *, log: bool = False, summary: bool = True, robust: bool = False,
        probs: Sequence[float] = PROBS, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame | Any:  # fmt: skip
        """The probability that each observation came from each component of a mixture, given its responses.

        With `mixture(gr="person")` an observation is a person, so this is each person's membership.

        Args:
            log: Give the logs of the probabilities.

        Returns:
            A row for each observation and component, with `Estimate`, `Est.Error` and the quantiles; with
            `summary=False`, an array of draws x observations x components.

        Examples:
            >>> import pandas as pd, stanreg
            >>> model = stanreg.Model("y ~ 1", {"y": [0, 1, 9]}, stanreg.mixture("poisson", nmix=2))
            >>> draws = {"b_mu1_Intercept": [0], "b_mu2_Intercept": [2], "theta1": [0.5], "theta2": [0.5]}
            >>> model.from_draws(pd.DataFrame(draws)).pp_mixture()["Estimate"].unstack().shape
            (3, 2)
        """
        quantity = membership(self._predict(locals()), log)
        return quantity.table(Summariser(probs, robust)) if summary else quantity.array()

    def residuals(
        self, newdata: Any = None, *, type: str = "ordinary", method: str = "posterior_predict",
        summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS, re_formula: Any = None,
        allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
        incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame | Any:  # fmt: skip
        """How far the observed responses lie from their predictions.

        Args:
            type: "ordinary" is the difference, and "pearson" divides it by the predictive standard deviation.
                "quantile" is the normal score of the response's place in its leave-one-out prediction. It is
                randomised for discrete and censored responses, and standard normal under a true model.
            method: "posterior_predict" subtracts new draws of the response, and "posterior_epred" its expectation.

        Returns:
            A row for each row of the data, or for each row and category, with `Estimate`, `Est.Error` and the
            quantiles; with `summary=False`, an array of draws x rows. Quantile residuals have no draws, and come as
            a `Series`, with a value for each category only if the categories have no order.

        Examples:
            >>> fit.residuals(method="posterior_epred").shape
            (60, 4)
            >>> nominal.residuals(type="quantile", seed=1).unstack().shape
            (60, 3)
        """
        options = _predicting(locals())
        summariser = Summariser(probs, robust) if summary else None
        return residuals(self._state, newdata, options, type, method, summariser)

    def check(
        self,
        *,
        group: str | None = None,
        time: str | None = None,
        resp: str | None = None,
        seed: int | None = 1,
    ) -> CheckTable:
        """Test the residuals for faults of the model. A true model has any flag at most 5% of the time.

        The checks are of uniformity, dispersion, zeros, a trend in each predictor, interactions, the spread by
        predictor and group, slopes by group, serial correlation and proportional hazards, each where it applies.

        Args:
            group: A column of the data whose groups should have like residuals. Each group is also one series.
            time: The column that orders the rows for serial correlation. By default it is that of the model's
                own series, or else the order of the rows.

        Returns:
            A row a check, with `check`, `p` (adjusted for the whole table), `flagged`, `p_alone` (not adjusted) and,
            where flagged, a `finding` in words. Its `plot()` draws the checks.

        Examples:
            >>> nominal.check()["check"].tolist()
            ['trend in x', 'trend in z', 'interactions', 'serial correlation']
        """
        return check_table(self._state, group, time, resp, seed)

    def predict_proba(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """The posterior mean probability of each label: a category, an alternative, or failure and success.

        Returns:
            A row for each row of the data, or each choice situation, and a column a label. With `trials()`, the
            probabilities are those of one trial. Several responses' labels stand under their names.

        Examples:
            >>> nominal.predict_proba({"x": [0], "z": [1]}).columns.tolist()
            ['bus', 'car', 'walk']
        """
        return label_probabilities(self._predict(locals()), "predict_proba")

    def predict_label(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.Series | Any:  # fmt: skip
        """The label to which `predict_proba` gives the highest probability; of equal ones, the first.

        Returns:
            A label for each row of the data, or each choice situation; for several responses, a column each.

        Examples:
            >>> nominal.predict_label().shape
            (60,)
        """
        return most_probable(label_probabilities(self._predict(locals()), "predict_label"))

    def posterior_epred(
        self, newdata: Any = None, *, dpar: str | None = None, nlpar: str | None = None, re_formula: Any = None,
        allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
        incl_autocor: bool = True, backend: str | None = None,
    ) -> np.ndarray:  # fmt: skip
        """Draws of the expected response.

        Returns:
            Draws x rows; for categories, draws x rows x their probabilities.

        Examples:
            >>> nominal.posterior_epred(ndraws=10).shape
            (10, 60, 3)
        """
        return quantities.expectation(self._predict(locals()), dpar, nlpar).array()

    def posterior_linpred(
        self, newdata: Any = None, *, transform: bool = False, dpar: str | None = None, nlpar: str | None = None,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> np.ndarray:  # fmt: skip
        """Draws of the linear predictor.

        Args:
            transform: Apply the inverse link.

        Returns:
            Draws x rows, with a last axis if each category has a predictor.

        Examples:
            >>> fit.posterior_linpred(d.head(3)).shape
            (1000, 3)
        """
        return quantities.linear_predictor(self._predict(locals()), dpar, nlpar, transform).array()

    def posterior_predict(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
        negative_rt: bool = False, output: str = "random", q: Any = None, p: Any = None, lower_tail: bool = True,
        log: bool = False,
    ) -> np.ndarray:  # fmt: skip
        """Draws of new responses, or their distribution within each draw.

        Args:
            output: "random" for draws; "probability" for the chance of at most `q`; "pit" for the same, with a
                random share of the chance of exactly `q`; "density" at `q`; or the "quantile" at `p`.
            q: One value of the response, or one for each row. By default, the observed ones.
            p: One probability, or one for each row.
            lower_tail: False takes the upper tail: the chance of more than `q`.
            log: Give the logs of probabilities and densities.
            negative_rt: For `wiener`, give the times of responses at the lower boundary a minus sign.

        Returns:
            Draws x rows, as the outcome's own numbers or labels.

        Examples:
            >>> sorted(map(str, set(nominal.posterior_predict(seed=1).ravel())))
            ['bus', 'car', 'walk']
        """
        return distribution.posterior_predict(
            self._predict(locals()), output, q, p, lower_tail, log, negative_rt
        )

    def log_lik(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> np.ndarray:  # fmt: skip
        """The log likelihood of each observation.

        Returns:
            Draws x observations.

        Examples:
            >>> fit.log_lik().shape
            (1000, 60)
        """
        return quantities.log_likelihood(self._predict(locals())).array()

    # Effects on the outcome's scale

    def predictions(
        self, newdata: Any = None, *, variables: Any = None, by: Any = False, conf_level: float = 0.95, wts: Any = None,
        type: str = "response", dpar: str | None = None, nlpar: str | None = None, re_formula: Any = "auto",
        allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
        incl_autocor: bool | None = None, backend: str | None = None,
        summary: bool = True, hypothesis: Any = None, transform: str | Callable[..., Any] | None = None,
        rope: Sequence[float] | None = None, categorical: bool | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """The expected outcome, or the probability of a success or of each category.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            variables: Repeat the rows at some values of these predictors, as in `{"x": [0, 1]}`.
            incl_autocor: Include `ar()`, `car()` and their kin. By default, `variables` leaves out those of series.

        Returns:
            A row for each row of the data and each category, with the posterior median `estimate`,
            `conf_low`, `conf_high` and `pd`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> len(fit.predictions())
            60
        """
        observed = variables is None and not isinstance(newdata, str)
        return effect_table(self._question(locals(), as_observed=observed).predictions(variables))

    def comparisons(
        self, newdata: Any = None, *, variables: Any = None, comparison: str | Callable[..., Any] = "difference",
        by: Any = False, conf_level: float = 0.95, wts: Any = None, type: str = "response", dpar: str | None = None,
        nlpar: str | None = None, re_formula: Any = "auto", allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        summary: bool = True, hypothesis: Any = None, transform: str | Callable[..., Any] | None = None,
        rope: Sequence[float] | None = None, categorical: bool | None = None, cross: bool = False,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """How the prediction changes when a number rises by one, or a factor leaves its first level.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            variables: The predictors to change. As a dict it gives each a step, two values, or a word such as "sd"
                or "pairwise".
            comparison: "difference", "ratio", "lnratio", "lnor", "lift", or a function of the predictions after and
                before. With `by`, it compares their averages.

        Returns:
            A row for each row of the data, each contrast and each category, with the posterior median `estimate`,
            `conf_low`, `conf_high` and `pd`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> len(fit.comparisons(variables={"x": 2}))
            60
        """
        return effect_table(self._question(locals()).comparisons(variables, comparison, cross))

    def slopes(
        self, newdata: Any = None, *, variables: Any = None, slope: str = "dydx", eps: float | None = None,
        by: Any = False, conf_level: float = 0.95, wts: Any = None, type: str = "response", dpar: str | None = None,
        nlpar: str | None = None, re_formula: Any = "auto", allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        summary: bool = True, hypothesis: Any = None, transform: str | Callable[..., Any] | None = None,
        rope: Sequence[float] | None = None, categorical: bool | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """The prediction's derivative. Factors and indicators give differences.

        Jumps and group effects are no part of it.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            variables: The predictors; by default all.
            slope: "dydx", or an elasticity: "eyex", "eydx" or "dyex".
            eps: The step of the finite difference.

        Returns:
            A row for each row of the data, each predictor and each category, with the posterior median `estimate`,
            `conf_low`, `conf_high` and `pd`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> len(fit.slopes(variables="x"))
            60
        """
        return effect_table(self._question(locals()).slopes(variables, slope, eps))

    def avg_predictions(
        self, newdata: Any = None, *, variables: Any = None, by: Any = True, conf_level: float = 0.95, wts: Any = None,
        type: str = "response", dpar: str | None = None, nlpar: str | None = None, re_formula: Any = "auto",
        allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
        incl_autocor: bool | None = None, backend: str | None = None,
        summary: bool = True, hypothesis: Any = None, transform: str | Callable[..., Any] | None = None,
        rope: Sequence[float] | None = None, categorical: bool | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """`predictions`, averaged over the rows.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            variables: Repeat the rows at some values of these predictors, as in `{"x": [0, 1]}`.
            incl_autocor: Include `ar()`, `car()` and their kin. By default, `variables` leaves out those of series.

        Returns:
            A row for each average and each category, with the posterior median `estimate`,
            `conf_low`, `conf_high` and `pd`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> len(fit.avg_predictions(by="g"))
            6
        """
        observed = variables is None and not isinstance(newdata, str)
        return effect_table(self._question(locals(), as_observed=observed).predictions(variables))

    def avg_comparisons(
        self, newdata: Any = None, *, variables: Any = None, comparison: str | Callable[..., Any] = "difference",
        by: Any = True, conf_level: float = 0.95, wts: Any = None, type: str = "response", dpar: str | None = None,
        nlpar: str | None = None, re_formula: Any = "auto", allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        summary: bool = True, hypothesis: Any = None, transform: str | Callable[..., Any] | None = None,
        rope: Sequence[float] | None = None, categorical: bool | None = None, cross: bool = False,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """`comparisons`, between averages over the rows.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            variables: The predictors to change. As a dict it gives each a step, two values, or a word such as "sd"
                or "pairwise".
            comparison: "difference", "ratio", "lnratio", "lnor", "lift", or a function of the predictions after and
                before. With `by`, it compares their averages.

        Returns:
            A row for each average, each contrast and each category, with the posterior median `estimate`,
            `conf_low`, `conf_high` and `pd`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> len(fit.avg_comparisons(variables={"x": 2}))
            1
        """
        return effect_table(self._question(locals()).comparisons(variables, comparison, cross))

    def avg_slopes(
        self, newdata: Any = None, *, variables: Any = None, slope: str = "dydx", eps: float | None = None,
        by: Any = True, conf_level: float = 0.95, wts: Any = None, type: str = "response", dpar: str | None = None,
        nlpar: str | None = None, re_formula: Any = "auto", allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        summary: bool = True, hypothesis: Any = None, transform: str | Callable[..., Any] | None = None,
        rope: Sequence[float] | None = None, categorical: bool | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """`slopes`, averaged over the rows.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            variables: The predictors; by default all.
            slope: "dydx", or an elasticity: "eyex", "eydx" or "dyex".
            eps: The step of the finite difference.

        Returns:
            A row for each average, each predictor and each category, with the posterior median `estimate`,
            `conf_low`, `conf_high` and `pd`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> len(fit.avg_slopes(variables="x"))
            1
        """
        return effect_table(self._question(locals()).slopes(variables, slope, eps))

    def datagrid(self, /, *, grid_type: str = "mean_or_mode", **values: Any) -> pd.DataFrame:
        """Make rows to predict on: every combination of the values given.

        Args:
            grid_type: What other predictors get. "mean_or_mode" gives numbers their means, and factors, groups and
                0/1 columns their commonest values. "balanced" gives these every value. "counterfactual" repeats the
                model's rows.
            values: For each predictor a value, a list, or a function of its column.

        Returns:
            A table for `newdata`, in which the first predictor changes slowest.

        Examples:
            >>> fit.datagrid(x=[-1, 1]).to_numpy().tolist()
            [[-1, 'a'], [1, 'a']]
        """
        return datagrid(self.model, Covariates(self.model, self.model.responses), values, grid_type)

    def epred_draws(
        self, newdata: Any = None, *, dpar: str | None = None, nlpar: str | None = None,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Draws of the expected response, as a long table.

        Returns:
            The rows' columns, `.row` and `.draw` counted from 1, `.category` for an outcome with categories or for
            several responses, and `.epred`.

        Examples:
            >>> nominal.epred_draws(nominal.datagrid(x=[0, 1]), ndraws=5).columns.tolist()
            ['x', 'z', '.row', '.draw', '.category', '.epred']
        """
        prediction, rows = self._on_rows(locals())
        return tidy.long_table(quantities.expectation(prediction, dpar, nlpar), rows, ".epred")

    def linpred_draws(
        self, newdata: Any = None, *, transform: bool = False, dpar: str | None = None, nlpar: str | None = None,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Draws of the linear predictor, as a long table.

        Args:
            transform: Apply the inverse link.

        Returns:
            The rows' columns, `.row` and `.draw` counted from 1, `.category` if there are several predictors, and
            `.linpred`.

        Examples:
            >>> len(fit.linpred_draws(d.head(3), ndraws=10))
            30
        """
        prediction, rows = self._on_rows(locals())
        quantity = quantities.linear_predictor(prediction, dpar, nlpar, transform)
        return tidy.long_table(quantity, rows, ".linpred")

    def predicted_draws(
        self, newdata: Any = None, *,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Draws of new responses, as a long table.

        Returns:
            The rows' columns, `.row` and `.draw` counted from 1, `.category` for counts or shares of categories or
            for several responses, and `.prediction` as the outcome's own numbers or labels.

        Examples:
            >>> sorted(set(nominal.predicted_draws("mean", seed=1)[".prediction"]))
            ['bus', 'car', 'walk']
        """
        return tidy.long_predictions(*self._on_rows(locals()))

    def survival_curves(
        self, newdata: Any = None, times: Any = None, type: str = "survival", *, by: Any = False, wts: Any = None,
        conf_level: float = 0.95, summary: bool = True, hypothesis: Any = None,
        re_formula: Any = "auto", allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        group_effects: str | None = None, interval: str = "eti", id: str | None = None,
    ) -> EffectTable | Any:  # fmt: skip
        """Survival over time, for any family that takes `cens()`.

        Args:
            newdata: Other rows; "mean" for one typical row; or "balanced" for every combination of the factors.
            times: By default, about 50 from zero to the longest in the data.
            type: "survival" for the chance of outlasting each time, "hazard", or "rmst" for the restricted mean
                survival time, which is the area under the curve up to then. "median" gives the time at which the
                curve falls to one half; it is infinite past the end of follow-up, or past one time given as `times`.
            hypothesis: Contrasts, as in `predictions`. "pairwise" and its kin compare rows at the same time.
            id: The column that says whose each row is, under `trunc(lb = start)`. A person's rows are chained into
                one curve, each from its start to the next. Without it, a row's predictors hold at all times.

        Returns:
            A table with `time`, the posterior median `estimate`, `conf_low` and `conf_high` for each row and time,
            and `.plot()` to draw it; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> timed = d.assign(days=rng.exponential(np.exp(d.x)), lost=rng.random(60) < 0.2)
            >>> lifetimes = stanreg.brm("days | cens(lost) ~ x", timed, "weibull", **quick)
            >>> lifetimes.survival_curves({"x": [0, 1]}, times=[1, 2, 3])["time"].tolist()
            [1.0, 2.0, 3.0, 1.0, 2.0, 3.0]
        """
        return survival_curves(self._question(locals() | {"type": None}, of_time=True), times, type)

    def conditional_effects(
        self, effects: Names = None, conditions: Any = None, int_conditions: Mapping[str, Any] | None = None, *,
        prob: float = 0.95, robust: bool = True, method: str = "posterior_epred", categorical: bool | None = None,
        resolution: int = 100, surface: bool = False, dpar: str | None = None, nlpar: str | None = None,
        re_formula: Any = "auto", allow_new_levels: bool | None = None, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = False, backend: str | None = None,
        spaghetti: bool = False,
        group_effects: str | None = None, interval: str = "eti",
    ) -> ConditionalEffects:  # fmt: skip
        """Predictions along one predictor or two.

        Other numbers are held at their means, factors at their first levels and trials at one, unless `conditions`
        sets them.

        Args:
            effects: Such as `"x"` or `"x:z"`, or a list; by default, all that the model estimates.
            method: "posterior_epred", "posterior_predict" or "posterior_linpred".
            categorical: Give the probability of each category; by default, for outcomes that have categories.
            surface: Cross two numeric predictors in full, in place of a few curves.
            allow_new_levels: Accept new levels of a grouping factor; by default, where the grid names no level.

        Returns:
            The effects by name, each a table, with `.plot()` to draw them.

        Examples:
            >>> len(fit.conditional_effects("x", resolution=20)["x"])
            20
        """
        options = _predicting(locals(), "group_effects")
        summariser = interval_summariser(prob, robust, interval=interval)
        settings = given(locals(), ("method", "categorical", "resolution", "surface", "dpar", "nlpar"))
        return conditional_effects(
            self._state, effects, options, summariser, conditions, int_conditions, spaghetti, **settings
        )

    def conditional_smooths(
        self, smooths: Names = None, int_conditions: Mapping[str, Any] | None = None, *, prob: float = 0.95,
        robust: bool = True, surface: bool = True, resolution: int = 100, ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None,
        spaghetti: bool = False, interval: str = "eti",
    ) -> ConditionalEffects:  # fmt: skip
        """Each `s()` or `t2()` term's part of its predictor.

        Args:
            smooths: The terms, as they are written; by default all.
            surface: Two numeric covariates give a surface, or with False a few curves. Further ones give panels.

        Returns:
            The effects by name, each a table, with `.plot()` to draw them.

        Examples:
            >>> list(fit.update("y ~ s(x, k = 4)", iter=200).conditional_smooths())
            ['mu: s(x, k = 4)']
        """
        options = _predicting(locals())
        summariser = interval_summariser(prob, robust, interval=interval)
        return conditional_smooths(
            self._state, smooths, int_conditions, summariser, surface, resolution, options, spaghetti
        )

    # Choices

    def wtp(
        self, price: str | None = None, *, by: str | bool = False, quantiles: Any = None, conf_level: float = 0.95,
        summary: bool = True, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """Willingness to pay: minus each coefficient of a choice model over that of the price, draw by draw.

        A term that interacts with the chooser's traits is valued at their means, and the interactions stay slopes.

        Args:
            price: The price's column, or the name of its coefficient; by default that of `choice(price=)`.
            by: A grouping factor such as "person", or the situations' column, for each one's own tastes and traits.
            quantiles: Probabilities such as `[0.1, 0.5, 0.9]`, for the spread across the population.

        Returns:
            A table with `term`, the posterior median `estimate`, `conf_low` and `conf_high`, in the price's units;
            with `summary=False`, an array of draws x those rows. With `quantiles`, a term has a row for each
            `quantile`. Its `share_positive`, from `share_low` to `share_high`, is the share who would pay for it.

        Examples:
            >>> choices.wtp(price="cost")["term"].tolist()
            ['modecar', 'modewalk']
        """
        return effect_table(
            willingness_to_pay(self.model, self.draws, price, by, quantiles, conf_level, summary, interval)
        )

    def part_worths(
        self, by: str | bool = False, *, conf_level: float = 0.95, summary: bool = True, interval: str = "eti"
    ) -> EffectTable | Any:
        """The utility of one unit of each attribute of a choice model, or of each level against the first.

        Args:
            by: A grouping factor such as "person", or the situations' column, for each one's own tastes and traits.

        Returns:
            A table with `term`, the posterior median `estimate`, `conf_low` and `conf_high`; with `summary=False`,
            an array of draws x those rows.

        Examples:
            >>> sorted(choices.part_worths()["term"])
            ['cost', 'modecar', 'modewalk']
        """
        return effect_table(part_worths(self.model, self.draws, by, conf_level, summary, interval))

    def importances(
        self, by: str | bool = False, *, conf_level: float = 0.95, summary: bool = True, interval: str = "eti"
    ) -> EffectTable | Any:
        """Each attribute's range of utility over its values in the data, as a share of all attributes' ranges.

        Args:
            by: A grouping factor, such as "person", for each of its levels' own shares. Without it, they are the
                mean of people's shares over the population.

        Returns:
            A table with the attribute as `term`, the posterior mean `estimate`, `conf_low` and `conf_high`; with
            `summary=False`, an array of draws x those rows.

        Examples:
            >>> print(round(choices.importances()["estimate"].sum(), 6))
            1.0
        """
        return effect_table(importances(self.model, self.draws, by, conf_level, summary, interval))

    def elasticities(
        self, variable: str, newdata: Any = None, *, by: Any = True, wts: Any = None, conf_level: float = 0.95,
        summary: bool = True,
        re_formula: Any = "auto", allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """The percent change in each market share when one alternative's attribute rises by 1% in every situation.

        Args:
            variable: A numeric attribute. For a trait of the chooser, which changes on all rows, `changed` is None.

        Returns:
            A row for each `changed` alternative and each alternative's share, with the posterior median `estimate`,
            `conf_low` and `conf_high`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> choices.elasticities("cost").columns.tolist()
            ['changed', 'mode', 'estimate', 'conf_low', 'conf_high']
        """
        return effect_table(self._market(locals()).elasticities(variable))

    def market_shares(
        self, scenario: Any = None, newdata: Any = None, *, like: Mapping[Any, Any] | None = None, by: Any = True,
        wts: Any = None, conf_level: float = 0.95, summary: bool = True,
        re_formula: Any = "auto", allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """Each alternative's mean probability over the situations, and how a scenario changes it.

        Args:
            scenario: The same situations with other attributes, or with rows added or left out.
            newdata: The situations of the baseline; by default the model's own. Traits and segments that they
                lack are those of the respondents.
            like: For each new alternative, the fitted one whose constant, nest and tastes it takes.

        Returns:
            A row for each alternative and each `term` ("baseline", "scenario" and "change"), with the posterior mean
            `estimate`, `conf_low` and `conf_high`; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> dearer = trips.assign(cost=trips.cost * np.where(trips["mode"] == "car", 1.1, 1))
            >>> choices.market_shares(dearer)["term"].unique().tolist()
            ['baseline', 'scenario', 'change']
        """
        return effect_table(self._market(locals()).shares(like))

    def price_sweep(
        self, price: str, alternative: Any, values: Any = None, newdata: Any = None, *,
        like: Mapping[Any, Any] | None = None, by: Any = True,
        wts: Any = None, conf_level: float = 0.95, summary: bool = True,
        re_formula: Any = "auto", allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """All market shares as one alternative's price, or any other attribute, takes each of some values.

        Args:
            price: The attribute's column.
            alternative: The alternative whose attribute is set, in every situation.
            values: By default 11, over the range that this alternative has in the data.
            newdata: The situations of the market; by default the model's own.
            like: For each new alternative, the fitted one whose constant, nest and tastes it takes.

        Returns:
            A row for each value and each alternative, with `estimate`, `conf_low` and `conf_high`, whose `.plot()`
            draws the curves; with `summary=False`, an array of draws x those rows.

        Examples:
            >>> choices.price_sweep("cost", "car", [2, 4, 6]).columns.tolist()
            ['cost', 'mode', 'estimate', 'conf_low', 'conf_high']
        """
        return effect_table(self._market(locals()).sweep(price, alternative, values, like))

    def surplus(
        self, scenario: Any, price: str | None = None, newdata: Any = None, *,
        like: Mapping[Any, Any] | None = None, by: Any = True,
        wts: Any = None, conf_level: float = 0.95, summary: bool = True,
        re_formula: Any = "auto", allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool | None = None, backend: str | None = None,
        group_effects: str | None = None, interval: str = "eti",
    ) -> EffectTable | Any:  # fmt: skip
        """The change in consumer surplus under a scenario, by log-sums: the mean gain of one choice, in money.

        Args:
            scenario: The same situations with other attributes, or with rows added or left out.
            price: The price's column; by default that of `choice(price=)`.
            newdata: The situations of the baseline; by default the model's own.
            like: For each new alternative, the fitted one whose constant, nest and tastes it takes.

        Returns:
            One row, or one for each group of `by`, with the posterior median `estimate`, `conf_low` and `conf_high`;
            with `summary=False`, an array of draws x those rows.

        Examples:
            >>> print(choices.surplus(trips.assign(cost=trips.cost + 1), price="cost")["estimate"].round(6).item())
            -1.0
        """
        options = _predicting(locals(), "group_effects", *OWN_OPTIONS)
        return effect_table(Surplus(self._state, newdata, options, scenario, price).change(like))

    # Predictive accuracy

    def loo(
        self, newdata: Any = None, *, group: Any = None, moment_match: bool = False, reloo: bool = False,
        k_threshold: float | None = None, re_formula: Any = None,
        allow_new_levels: bool = False, sample_new_levels: str = "gaussian", ndraws: int | None = None,
        draw_ids: Sequence[int] | None = None, seed: int | None = None, resp: str | None = None,
        incl_autocor: bool = True, backend: str | None = None,
    ) -> Criterion:  # fmt: skip
        """Leave-one-out cross-validation, by Pareto smoothed importance sampling.

        For `newdata` that the fit has not seen, this is the held-out log score. Where group-level effects that belong
        to one observation raise Pareto k, as in a meta-analysis, they are integrated out.

        Args:
            group: A column's name, or its values. Leave out one level at a time, with its effects integrated out.
            moment_match: Where Pareto k is too high, move the draws towards the posterior without that
                observation. It needs no refit.
            reloo: Refit without each observation whose Pareto k is still too high.
            k_threshold: Mend where Pareto k is above this; by default, wherever `loo()` would warn.

        Returns:
            A `Criterion`, which prints, with the tables `estimates`, `pointwise` and `diagnostics`. Without
            arguments, the one that `add_criterion` stored, if any.

        Examples:
            >>> fit.loo().estimates.index.tolist()
            ['elpd_loo', 'p_loo', 'looic']
        """
        return criteria.loo(
            self._state, newdata, group, reloo, moment_match, k_threshold, _predicting(locals())
        )

    def waic(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> Criterion:  # fmt: skip
        """The widely applicable information criterion.

        Returns:
            A `Criterion`, which prints, with the tables `estimates`, `pointwise` and `diagnostics`. Without
            arguments, the one that `add_criterion` stored, if any.

        Examples:
            >>> len(fit.waic().pointwise)
            60
        """
        return criteria.advised(criteria.criterion(self._state, "waic", newdata, _predicting(locals())))

    def reloo(
        self, k_threshold: float | None = None, *, chains: int = UNCHANGED, iter: int = UNCHANGED,
        warmup: int | None = UNCHANGED, thin: int = UNCHANGED, cores: int | None = UNCHANGED,
        threads: int | None = UNCHANGED, init: Any = UNCHANGED, control: Mapping[str, Any] | None = UNCHANGED,
        seed: int | None = UNCHANGED, algorithm: str = UNCHANGED, backend: str = UNCHANGED, silent: bool = UNCHANGED,
    ) -> Criterion:  # fmt: skip
        """`loo()`, with a refit in place of importance sampling for each observation that needs one.

        The sampler's options are the fit's, unless they are given.

        Args:
            k_threshold: Refit where Pareto k is above this; by default, wherever `loo()` would warn.

        Returns:
            A `Criterion`, in which the refitted observations have a Pareto k of 0.

        Examples:
            >>> bool(fit.reloo(0.7).pointwise["pareto_k"].max() <= 0.7)
            True
        """
        return criteria.reloo(self._state, k_threshold, given(locals(), OF_SAMPLER))

    def kfold(
        self, K: int | None = None, folds: Any = None, group: Any = None, *, joint: bool | str | None = None,
        chains: int = UNCHANGED,
        iter: int = UNCHANGED, warmup: int | None = UNCHANGED, thin: int = UNCHANGED, cores: int | None = UNCHANGED,
        threads: int | None = UNCHANGED, init: Any = UNCHANGED, control: Mapping[str, Any] | None = UNCHANGED,
        seed: int | None = UNCHANGED, algorithm: str = UNCHANGED, backend: str = UNCHANGED, silent: bool = UNCHANGED,
    ) -> Criterion:  # fmt: skip
        """K-fold cross-validation: refit without each fold, and score the observations in it.

        The sampler's options are the fit's, unless they are given.

        Args:
            K: The number of folds; 10 by default.
            folds: "random"; "stratified", which spreads each level of `group` evenly; "grouped", which keeps each
                level together; "loo", one observation a fold; or a label for each observation.
            group: A column's name, or its values. Alone, it leaves out one level at a time.
            joint: What gets one score, and so what the standard errors count: "obs" or False for an observation,
                "group" for a level of `group`, and "fold" or True for a fold. By default a group where the folds
                are by group, and otherwise an observation.
            seed: Random folds depend on this alone, so without it all models get the same.

        Returns:
            A `Criterion`, which prints, with the tables `estimates`, `pointwise` and `diagnostics`. Without
            arguments, the one that `add_criterion` stored, if any. Its `epred()` and `predict()` give draws x rows,
            each row from the refit that lacks it.

        Examples:
            >>> fit.kfold(2, iter=200).estimates.index.tolist()
            ['elpd_kfold', 'p_kfold', 'kfoldic']
        """
        return criteria.kfold(self._state, K, folds, group, joint, given(locals(), OF_SAMPLER))

    def lfo(
        self, time: Any, start: Any = None, horizon: int = 1, *, k_threshold: float | None = None,
        chains: int = UNCHANGED,
        iter: int = UNCHANGED, warmup: int | None = UNCHANGED, thin: int = UNCHANGED, cores: int | None = UNCHANGED,
        threads: int | None = UNCHANGED, init: Any = UNCHANGED, control: Mapping[str, Any] | None = UNCHANGED,
        seed: int | None = UNCHANGED, algorithm: str = UNCHANGED, backend: str = UNCHANGED, silent: bool = UNCHANGED,
    ) -> Criterion:  # fmt: skip
        """Leave-future-out cross-validation: score each time's observations given the earlier ones alone.

        The sampler's options are the fit's, unless they are given.

        Args:
            time: A column's name, or its values: numbers, dates or ordered categories. Rows may share a time.
            start: The first time to predict, as a value of `time`. By default, the middle one.
            horizon: The number of successive times that each forecast predicts jointly.
            k_threshold: Refit where Pareto k passes this; by default, where `loo()` would warn. `-numpy.inf`
                refits for every forecast.

        Returns:
            A `Criterion`, whose `pointwise` has a row for each forecast, under the first time that it predicts.

        Examples:
            >>> fit.lfo(np.arange(60), start=57, iter=400).pointwise.index.tolist()
            [57, 58, 59]
        """
        return future.lfo(self._state, time, start, horizon, k_threshold, given(locals(), OF_SAMPLER))

    def loo_subsample(
        self, observations: int | Criterion = 400, *, resp: str | None = None, seed: int | None = 1,
    ) -> Criterion:  # fmt: skip
        """Estimate `loo()` of many observations from a random sample of them.

        Args:
            observations: The sample's size, or another model's `loo_subsample()` to use the same sample.
            seed: The sample depends on this alone, so by default all models of the same rows get the same.

        Returns:
            A `Criterion`, whose `estimates` are about all observations and have a `subsampling SE`. Its
            `pointwise` holds the sample.

        Examples:
            >>> fit.loo_subsample(20).estimates.columns.tolist()
            ['Estimate', 'SE', 'subsampling SE']
        """
        return criteria.loo_subsample(self._state, observations, resp, seed)

    def loo_epred(
        self, type: str = "mean", probs: float | Sequence[float] = 0.5, *, resp: str | None = None,
    ) -> pd.Series | pd.DataFrame:  # fmt: skip
        """Each row's expected response, given all other observations.

        Args:
            type: What to give of its posterior: the "mean", the "var", or the "quantile" at each of `probs`.

        Returns:
            A value for each row of the data. Categories, and several quantiles, are columns.

        Examples:
            >>> nominal.loo_epred().columns.tolist()
            ['bus', 'car', 'walk']
        """
        return criteria.left_out(self._state, resp, 0).epred(type, probs)

    def loo_predict(
        self, type: str = "mean", probs: float | Sequence[float] = 0.5, *, resp: str | None = None,
        seed: int | None = None,
    ) -> pd.Series | pd.DataFrame:  # fmt: skip
        """A new response for each row, given all other observations.

        Args:
            type: What to give of its distribution: the "mean", the "var", or the "quantile" at each of `probs`.

        Returns:
            A value for each row of the data. Categories, as indicators, and several quantiles are columns.

        Examples:
            >>> fit.loo_predict("quantile", [0.05, 0.95]).columns.tolist()
            ['Q5', 'Q95']
        """
        return criteria.left_out(self._state, resp, seed).predict(type, probs)

    def loo_R2(
        self, *, resp: str | None = None, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS,
        seed: int | None = 1,
    ) -> pd.DataFrame | Any:  # fmt: skip
        """The share of variance explained by `loo_epred()`. It is negative if the overall mean predicts better.

        Args:
            seed: For the Bayesian bootstrap of the observations, which gives the uncertainty.

        Returns:
            A row a response, with `Estimate`, `Est.Error` and the quantiles; with `summary=False`, an array of
            draws x responses.

        Examples:
            >>> fit.loo_R2().index.tolist()
            ['R2']
        """
        return criteria.loo_R2(self._state, resp, Summariser(probs, robust) if summary else None, seed)

    def varsel(
        self, hold: str | Sequence[str] | None = None, *, nterms_max: int | None = None, K: int | None = None,
        group: Any = None, validate_search: bool = True, ndraws_pred: int = 100, chains: int = UNCHANGED,
        iter: int = UNCHANGED, warmup: int | None = UNCHANGED, thin: int = UNCHANGED, cores: int | None = UNCHANGED,
        threads: int | None = UNCHANGED, init: Any = UNCHANGED, control: Mapping[str, Any] | None = UNCHANGED,
        seed: int | None = UNCHANGED, algorithm: str = UNCHANGED, backend: str = UNCHANGED, silent: bool = UNCHANGED,
    ) -> Selection:  # fmt: skip
        """Find the fewest terms that predict as well as the fit, by projection (Piironen and others 2020).

        The model is refitted without each of `K` folds, with the fit's sampler options unless they are given.

        Args:
            hold: Terms that every submodel has, with their margins. Group-level terms and offsets always are held.
            nterms_max: The largest size. By default 20, and more if the scores have not levelled off by then.
            K: The number of folds; 5 by default.
            group: A column whose levels are held out whole, to select the terms that predict new groups.
            validate_search: False scores the one ranking from all rows in every fold, which is optimistic.
            ndraws_pred: The number of draws that are projected to score each submodel.
            seed: For the folds and the refits.

        Returns:
            A `Selection`, which prints, with `ranking`, `suggest_size()`, `summary()`, `plot()` and `project()`.

        Examples:
            >>> fit.update("y ~ z + x").varsel(K=2).ranking
            ['x', 'z']
        """
        settings = given(locals(), OF_SAMPLER)
        search = varsel(self._state, hold, nterms_max, K, group, validate_search, ndraws_pred, settings)
        return Selection(self._state, search, Fit)

    def score(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.Series:  # fmt: skip
        """Score the predictions of held-out rows. Weights and trials count.

        Args:
            newdata: Rows to predict, with their responses. Without, each of the model's own observations is
                predicted from all others, as in `loo`.

        Returns:
            `elpd`, the sum of the log predictive densities. For labels, `accuracy` and `brier`, which is the mean
            squared error of the probabilities, summed over the labels unless there are only two. For numbers, `rmse`.

        Examples:
            >>> nominal.score().index.tolist()
            ['elpd', 'accuracy', 'brier']
        """
        return Scored(self._state, newdata, _predicting(locals())).warned().scores()

    def confusion_matrix(
        self, newdata: Any = None, *, re_formula: Any = None, allow_new_levels: bool = False,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Count how often each label was observed where each was the most probable. Weights and trials count.

        Args:
            newdata: Rows to predict, with their responses. Without, each of the model's own observations is
                predicted from all others, as in `loo`.

        Returns:
            A row for each observed label, and a column for each predicted one.

        Examples:
            >>> int(nominal.confusion_matrix().to_numpy().sum())
            60
        """
        require_labels(self.model.response(resp), "confusion_matrix", "score()")
        return Scored(self._state, newdata, _predicting(locals())).warned().confusion_matrix()

    def bayes_R2(
        self, newdata: Any = None, *, summary: bool = True, robust: bool = False, probs: Sequence[float] = PROBS,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> pd.DataFrame | Any:  # fmt: skip
        """The share of variance explained.

        Returns:
            A row a response, with `Estimate`, `Est.Error` and the quantiles; with `summary=False`, an array of
            draws x responses.

        Examples:
            >>> fit.bayes_R2().index.tolist()
            ['R2']
        """
        summariser = Summariser(probs, robust) if summary else None
        return criteria.bayes_R2(self._state, newdata, summariser, _predicting(locals()))

    def add_criterion(
        self, criterion: str | Sequence[str], *, overwrite: bool = False, **options: Any,
    ) -> Self:  # fmt: skip
        """Store a criterion in `criteria`, and in the file of a fit that was made with `file=`.

        Args:
            criterion: "loo", "waic", "kfold", "lfo" or "bayes_R2", or several.
            overwrite: Compute a stored criterion again. Any of `options` also does.
            options: The arguments of the method that `criterion` names.

        Returns:
            This same fit.

        Examples:
            >>> list(fit.add_criterion(["loo", "waic"]).criteria)
            ['loo', 'waic']
        """
        criteria.add(self._state, criterion, overwrite, options, lambda name: getattr(self, name))
        return self

    # Evidence

    def bridge_sampler(self, *, seed: int | None = 1) -> bridge.Bridge:
        """The marginal likelihood, by bridge sampling. Every prior must be proper.

        It is summed over the posterior's modes, and refused if one that matters has no chain. A fit from `init`
        made no search for modes, so unless the model can have only one, it is sampled again to find them.

        Returns:
            A record with `logml`, the log of the marginal likelihood, and `error`, its Monte Carlo standard
            error. `bayes_factor` and `post_prob` take it in place of the fit.

        Examples:
            >>> proper = fit.update(prior=stanreg.prior("normal(0, 1)"))
            >>> proper.bridge_sampler().error < 0.1
            True
        """
        return evidence.marginal_likelihood(self._state, seed)

    def prior_sensitivity(
        self, variable: Names = None, *, regex: bool = False, threshold: float = 0.05,
        prior_selection: Names = None,
    ) -> pd.DataFrame:  # fmt: skip
        """How far parameters move when the prior or the likelihood is raised to a power near one.

        By default it judges the parameters of the summary. It needs no refit.

        Args:
            threshold: The sensitivity from which on `diagnosis` counts it.
            prior_selection: Scale only the priors with this `tag`, or with any of several.

        Returns:
            A row a parameter, with its sensitivity to the `prior` and to the `likelihood`, and a `diagnosis`:
            "potential prior-data conflict", "potential strong prior / weak likelihood" or "-".

        Examples:
            >>> fit.prior_sensitivity("b_x")["diagnosis"].tolist()
            ['-']
        """
        names = self._state.headline if variable is None else self._state.select(variable, regex)
        return sensitivity.prior_sensitivity(self._state, names, threshold, prior_selection)

    # Figures and the report

    def plot(self, variable: Names = None, *, regex: bool = False) -> Figure:
        """Plot each parameter's density beside its trace; by default, for those of the summary.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> fit.plot("b_x").savefig("chains.png")
        """
        return figures.mcmc_plot(self._state, "combo", variable, regex, {})

    def mcmc_plot(
        self, type: str = "intervals", *, variable: Names = None, regex: bool = False, prob: float | None = None,
        prob_outer: float | None = None, point_est: str | None = None, bins: int | None = None, lags: int | None = None,
        ax: Any = None,
    ) -> Figure:  # fmt: skip
        """Plot parameters or their chains.

        By default "intervals" and "areas" show the coefficients but the intercept, and other types all of the summary.

        Args:
            type: "intervals", "areas", "hist", "dens", "dens_overlay", "combo", "trace", "rank", "acf" or "pairs".
            prob: The mass of the inner interval of "intervals" and "areas", or of the HDI of "hist".

        Returns:
            A Matplotlib figure.

        Examples:
            >>> figure = fit.mcmc_plot("intervals", variable="r_g", prob=0.8)
        """
        options = given(locals(), figures.OF_MCMC, None)
        return figures.mcmc_plot(self._state, type, variable, regex, options, ax)

    def pp_check(
        self, type: str | None = None, *, group: str | None = None, newdata: Any = None, prob: float | None = None,
        prob_outer: float | None = None, freq: bool | None = None, style: str | None = None,
        stat: str | Callable[..., Any] | None = None, bins: int | None = None, x: str | None = None, ax: Any = None,
        re_formula: Any = None, allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
    ) -> Figure:  # fmt: skip
        """Compare the observed responses with the model's replicates of them.

        Args:
            type: "bars", "rootogram", "dens_overlay", "ecdf_overlay", "stat", "intervals", "calibration",
                "error_binned", "loo_pit", "loo_pit_qq", "loo_pit_overlay" or "km_overlay"; each also with
                "_grouped". The default suits the response.
            group: A column whose values get a panel each.
            newdata: Other rows to check, with their responses.
            prob: The mass of the intervals or the band.
            freq: False gives "bars" shares in place of counts.
            style: Of "rootogram": "standing", "hanging" or "suspended".
            stat: Of "stat": a name such as "mean" or "sd", or a function.
            bins: The number of bins of "stat", "calibration" and "error_binned".
            x: A column for the horizontal axis of "intervals" and "error_binned".

        Returns:
            A Matplotlib figure.

        Examples:
            >>> figure = fit.pp_check("stat", stat="sd", seed=1)
        """
        from stanreg.plots.predictive import pp_check  # Matplotlib is slow to import.

        options = _predicting(locals(), "prob", "prob_outer", "freq", "style", "stat", "bins", "x")
        return pp_check(self._state, type, group, newdata, options, ax)

    def plot_probabilities(
        self, newdata: Any = None, *, by: Any = None, prob: float = 0.95, robust: bool = True, wts: Any = None,
        re_formula: Any = "auto", allow_new_levels: bool = False, sample_new_levels: str = "gaussian",
        ndraws: int | None = None, draw_ids: Sequence[int] | None = None, seed: int | None = None,
        resp: str | None = None, incl_autocor: bool = True, backend: str | None = None,
        ax: Axes | None = None, group_effects: str | None = None,
    ) -> Figure:  # fmt: skip
        """Plot each category's probability with its interval: averaged over the data, or for each row of `newdata`.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> figure = nominal.plot_probabilities({"x": [-1, 1], "z": [0, 0]})
        """
        summariser, options = interval_summariser(prob, robust), _predicting(locals(), "group_effects")
        return categories.plot_probabilities(self._state, newdata, by, summariser, wts, options, ax)

    def plot_boundaries(
        self, x: str | None = None, y: str | None = None, *, conditions: Any = None, points: bool = True,
        resolution: int = 100, re_formula: Any = "~0", allow_new_levels: bool | None = None,
        sample_new_levels: str = "gaussian", ndraws: int | None = None, draw_ids: Sequence[int] | None = None,
        seed: int | None = None, resp: str | None = None, incl_autocor: bool = False, backend: str | None = None,
        ax: Axes | None = None,
    ) -> Figure:  # fmt: skip
        """Plot the most probable category over two predictors, with the data and lines from some draws.

        The lines are where the two sides of a tree's node or of an ordinal threshold are equally likely, or else
        where the most probable category changes. Other predictors are held as in `conditional_effects`.

        Args:
            x: The horizontal predictor.
            y: The vertical predictor.
            conditions: One value for each other predictor.
            points: Show the data.
            ndraws: The number of draws that give lines; 30 by default.
            allow_new_levels: Accept new levels of a grouping factor; by default, where the grid names no level.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> figure = nominal.plot_boundaries("x", "z", resolution=20, ndraws=5)
        """
        options = _predicting(locals())
        return categories.plot_boundaries(
            self._state, x, y, ndraws, conditions, points, resolution, options, ax
        )

    def plot_tree(self, resp: str | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw the tree of a `cond_log` model, with each node's coefficients and each category's average probability.

        Returns:
            A Matplotlib figure.

        Examples:
            >>> tree = stanreg.cond_log(("walk", ("bus", "car")))
            >>> figure = nominal.update(family=tree, iter=200).plot_tree()
        """
        return tree.plot_tree(self._state, resp, ax)

    def report(self, path: PathLike, *, title: str | None = None, seed: int = 1) -> Path:
        """Write one self-contained HTML page: model, estimates, priors, diagnostics, effects, checks and program.

        Args:
            path: The file. Its folder is created, and an older file is replaced only by a whole new one.
            title: The heading; by default the formula.

        Returns:
            The path.

        Examples:
            >>> fit.report("report.html", title="A first model").name
            'report.html'
        """
        from stanreg.results.report import write_report  # Matplotlib is slow to import.

        return write_report(self._state, path, title, seed, export.stancode(self.model))
