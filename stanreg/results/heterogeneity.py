"""How much groups or studies differ: the table of `icc`, and the forest plot of a meta-analysis."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from stanreg.core.errors import ArgumentError, LimitError, choose
from stanreg.design.table import column
from stanreg.model.response import Response
from stanreg.posterior.effects.averages import rows_to_average
from stanreg.posterior.effects.estimates import ESTIMATES
from stanreg.posterior.quantities import expectation
from stanreg.posterior.state import FitState
from stanreg.posterior.summaries import interval_summariser
from stanreg.posterior.variance_shares import variance_shares
from stanreg.terms.group import Group

if TYPE_CHECKING:
    from stanreg.plots.style import Figure

#: The most rows of a forest plot.
MAX_STUDIES = 200
#: New studies simulated for each draw. With one, chance would show in the prediction's first decimal.
_NEW_STUDIES = 50


def _intervals(values: np.ndarray, probs: Any) -> np.ndarray:
    """The median and the interval's ends, for each row of draws."""
    return np.quantile(values, [0.5, *probs], axis=-1).T


def icc(fit: FitState, conf_level: float, summary: bool, resp: str | None) -> Any:
    """What `Fit.icc` returns."""
    choose("summary", summary, (True, False))
    probs = interval_summariser(conf_level, robust=True, argument="conf_level").probs
    table, shares = variance_shares(fit, resp)
    if not summary:
        return shares.T
    table[ESTIMATES] = _intervals(shares, probs)
    return table


def why_no_forest(response: Response) -> str:
    """Why this response has no forest plot; "" if it has one."""
    if "se" not in response.additions:
        return "plot_forest() needs a meta-analysis, such as 'y | se(error) ~ 1 + (1 | study)'."
    if response.family.name not in ("gaussian", "student"):
        return f"plot_forest() needs the gaussian or student family, not {response.family.name}."
    if response.family.name == "student" and response.additions["se"].options.get("sigma"):
        return (
            "plot_forest() cannot tell sigma from sampling error under the student family. Add (1 | study)."
        )
    return ""


def _study_labels(fit: FitState, response: Response, frame: pd.DataFrame, label: str | None) -> list[str]:
    """The column `label`, or else each row's levels of the grouping factors, or else its index."""
    if label is not None:
        if not isinstance(label, str):
            raise ArgumentError(f"label is the name of a column, not a {type(label).__name__}.")
        whole = rows_to_average(fit.model, None, [label], None)
        named = column(whole, label)
        return list(map(str, named if len(whole) == len(frame) else named.loc[frame.index]))
    names = dict.fromkeys(name for term in _groups(response) for name in term.bar.group.level_columns())
    if not names:
        return list(map(str, frame.index))
    return [", ".join(map(str, levels)) for levels in frame[list(names)].astype(object).to_numpy()]


def _groups(response: Response) -> list[Group]:
    return [term for predictor in response.all_predictors for term in predictor.terms_of(Group)]


def _new_studies(fit: FitState, response: Response, rows: pd.DataFrame, seed: int) -> np.ndarray:
    """New studies x draws: the true effect of each, averaged over these rows."""
    effects = []
    for study_seed in np.random.default_rng(seed).integers(2**31, size=_NEW_STUDIES).tolist():
        unseen = fit.prediction(rows, allow_new_levels=True, resp=response.name or None, seed=study_seed)
        effects.append(expectation(unseen, "mu").array().mean(axis=1))
    return np.array(effects)


def forest_table(
    fit: FitState, label: str | None, conf_level: float, resp: str | None, seed: int | None
) -> pd.DataFrame:
    """The intervals of a forest plot, by `kind`: "observed", "shrunk", "mean" and "prediction"."""
    response = fit.model.response(resp)
    if cause := why_no_forest(response):
        raise ArgumentError(cause)
    probs = interval_summariser(conf_level, robust=True, argument="conf_level").probs
    options = {"resp": response.name or None, "seed": seed}
    fitted = fit.prediction(**options)
    frame = fitted.frame
    if len(frame) > MAX_STUDIES:
        raise LimitError(
            f"A forest plot holds {MAX_STUDIES} rows, not {len(frame):,}. Use ranef() and icc()."
        )
    observed = response.encoded(frame)[:, None]
    errors = response.known(frame)["se"][:, None]
    true_effects = expectation(fitted, "mu").array().T
    mean = expectation(fit.prediction(re_formula="~0", **options), "mu").array().mean(axis=1)
    # Without their levels, all rows belong to one new study.
    levels = {name for term in _groups(response) for name in term.bar.group.level_columns()}
    new_effect = _new_studies(fit, response, frame.drop(columns=list(levels)), fitted.seed)

    has_sigma = bool(response.additions["se"].options.get("sigma"))
    if has_sigma:
        # Each study's own departure is then part of its residual, and is normal given that.
        rng = np.random.default_rng([fitted.seed, 1])
        variance = expectation(fitted, "sigma").array().T ** 2
        reliability = variance / (variance + errors**2)
        noise = np.sqrt(reliability) * errors * rng.standard_normal(true_effects.shape)
        true_effects = true_effects + reliability * (observed - true_effects) + noise
        new_effect = new_effect + np.sqrt(variance.mean(axis=0)) * rng.standard_normal(new_effect.shape)

    studies = _study_labels(fit, response, frame, label)
    moderated = (
        np.ptp(expectation(fit.prediction(re_formula="~0", draw_ids=[1], **options), "mu").array()) > 0
    )
    parts = [
        ("observed", studies, observed + errors * special.ndtri([0.5, *probs])),
        ("shrunk", studies, _intervals(true_effects, probs)),
        ("mean", ["Mean over the moderators" if moderated else "Mean"], _intervals(mean[None], probs)),
    ]
    if levels or has_sigma:
        parts.append(
            ("prediction", ["Prediction for a new study"], _intervals(new_effect.reshape(1, -1), probs))
        )
    tables = [
        pd.DataFrame(values, columns=ESTIMATES).assign(kind=kind, label=names)
        for kind, names, values in parts
    ]
    return pd.concat(tables, ignore_index=True)


def plot_forest(
    fit: FitState, label: str | None, conf_level: float, transform: str | None, resp: str | None, seed: int | None,
    ax: Any = None,
) -> "Figure":  # fmt: skip
    """What `Fit.plot_forest` returns."""
    from stanreg.plots.forest import draw_forest

    choose("transform", transform, (None, "exp"))
    table = forest_table(fit, label, conf_level, resp, seed)
    title = fit.model.response(resp).syntax.text
    if transform:
        table[ESTIMATES] = np.exp(table[ESTIMATES])
        title = f"exp({title})"
    return draw_forest(table, f"{title}, with {100 * conf_level:g}% intervals", bool(transform), ax)
