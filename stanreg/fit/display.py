"""A fit's plots, report and hand-over to ArviZ."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from stanreg.core.errors import ArgumentError, choose
from stanreg.fit.base import FitBase
from stanreg.storage.atomic import as_path, check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stanreg.fit.fit import Fit

Names = str | Sequence[str] | None


def _selections(fits: Mapping[Any, FitBase], variable: Names, regex: bool) -> dict[Any, list[str]]:
    """Each fit's parameters. A name needs to match in only one of the fits."""
    if variable is None:
        return {label: fit.headline for label, fit in fits.items()}
    found: dict[Any, dict[str, None]] = {label: {} for label in fits}
    for wanted in np.atleast_1d(variable).tolist():
        refusals = []
        for label, fit in fits.items():
            try:
                found[label] |= dict.fromkeys(fit.select([wanted], regex))
            except ArgumentError as refusal:
                refusals.append(refusal)
        if len(refusals) == len(fits):
            raise refusals[0]
    return {label: list(names) for label, names in found.items()}


def mcmc_plot(
    fits: Any, type: str = "intervals", *, variable: Names = None, regex: bool = False, **options: Any
) -> "Figure":
    """Plot the parameters of one fit, or of a dict or list of fits side by side.

    Args:
        fits: A fit. The types "intervals" and "areas" also take several.
        type: "intervals", "areas", "hist", "dens", "dens_overlay", "combo", "trace", "rank", "acf" or "pairs".
        variable: Names, stems such as `r_g`, or with `regex` patterns. By default, those of the summary.
        **options: `prob`, `prob_outer` and `point_est` for intervals and areas; `prob` (the mass of the HDI)
            and `bins` for hist; `bins` for rank; `lags` for acf.
    """
    from stanreg.plots import mcmc

    if not isinstance(fits, Mapping):
        fits = {
            f"fit {k}": fit for k, fit in enumerate(fits if isinstance(fits, list | tuple) else [fits], 1)
        }
    if not fits or not all(isinstance(fit, FitBase) for fit in fits.values()):
        raise ArgumentError(
            "mcmc_plot takes a fit, or a dict or list of fits, as in {'first': a, 'second': b}."
        )
    names = _selections(fits, variable, regex)
    sources = {label: (fit.draws, fit.stats, names[label]) for label, fit in fits.items()}
    return mcmc.mcmc_plot(sources, type, variable is not None, options)


class Display(FitBase):
    def _repr_html_(self) -> str:
        return cast("Fit", self).summary()._repr_html_()

    def report(self, path: str | Path, *, title: str | None = None, seed: int = 1) -> Path:
        """Write one self-contained HTML page: model, estimates, priors, diagnostics, effects, checks and program.

        Args:
            path: The file. Its folder is created, and an older file is replaced only by a whole new one.
            title: The heading; by default the formula.
            seed: Governs the replicates in the predictive checks.
        """
        from stanreg.fit.report import page

        target = as_path(path, "path")
        # A bad seed would otherwise only show on the page, as the reason for each missing figure.
        self.prediction(seed=seed)
        check_writable(target)
        text = page(cast("Fit", self), title, seed)
        with replacing(target) as file:
            file.write(text.encode("utf-8", "replace"))
        return target

    def plot(self, variable: Names = None, *, regex: bool = False) -> "Figure":
        """Each parameter's density beside its trace."""
        return mcmc_plot(self, "combo", variable=variable, regex=regex)

    def mcmc_plot(
        self, type: str = "intervals", *, variable: Names = None, regex: bool = False, **options: Any
    ) -> "Figure":
        """Plot parameters or their chains. `stanreg.mcmc_plot` lists the types and their options."""
        return mcmc_plot(self, type, variable=variable, regex=regex, **options)

    def pp_check(
        self, type: str | None = None, *, group: str | None = None, newdata: Any = None, **options: Any
    ) -> "Figure":
        """Compare the observed responses with the model's replicates of them.

        Args:
            type: "bars", "rootogram", "dens_overlay", "ecdf_overlay", "stat", "intervals", "loo_pit",
                "loo_pit_qq" or "loo_pit_overlay"; each also with "_grouped". The default suits the response.
            group: A column whose values get a panel each.
            newdata: Other rows to check, with their responses.
            **options: Those of `posterior_predict`, such as `ndraws`, `resp` and `seed`; `prob` and `freq`
                for bars; `prob` and `style` for rootogram; `stat` (a name or a function) and `bins` for stat;
                `x`, `prob` and `prob_outer` for intervals; `prob` for loo_pit.
        """
        from stanreg.plots.predictive import pp_check

        options.setdefault("backend", self.settings.backend)
        return pp_check(self.model, self.draws, type, group, newdata, options)

    def to_arviz(
        self, log_lik: bool = False, posterior_predictive: bool = False, *, seed: int | None = None
    ) -> Any:
        """The fit as an `InferenceData` under ArviZ 0.23, or a `DataTree` under 1.x.

        ArviZ needs numbers, so a response with text labels is given as positions in the coordinate `category`.

        Args:
            log_lik: Add each observation's log likelihood, as `arviz.loo` needs.
            posterior_predictive: Add a replicate of the responses for each draw.
            seed: Governs those replicates.
        """
        from stanreg.fit.inference_data import to_arviz

        choose("log_lik", log_lik, (True, False))
        choose("posterior_predictive", posterior_predictive, (True, False))
        return to_arviz(self, log_lik, posterior_predictive, seed)
