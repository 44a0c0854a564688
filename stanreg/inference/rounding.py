"""Whether draws that were written with few digits still give the right answers."""

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.errors import FileError
from stanreg.core.indexes import evenly_spaced
from stanreg.engine.job import Run
from stanreg.posterior.prediction import Prediction
from stanreg.posterior.state import FitState
from stanreg.storage.answers import linear_predictors

#: The largest share of a quantity's posterior sd that rounding may add to it.
TOLERANCE = 0.02
_DRAWS, _FEWEST, _EXACT = 20, 6, 17


def significant_figures(run: Run) -> int:
    """The significant figures that the output was written with."""
    arrays = [*run.stats.values(), *run.variables.values()]
    values = [float(one.flat[k]) for one in arrays for k in evenly_spaced(one.size, 50)]
    values = [value for value in values if np.isfinite(value)]
    exact = (n for n in range(_FEWEST, _EXACT) if all(float(f"{value:.{n}g}") == value for value in values))
    return next(exact, _EXACT)


def last_place(values: np.ndarray, digits: int) -> np.ndarray:
    """What one unit in the last of so many significant figures is worth, for each value."""
    with np.errstate(divide="ignore"):
        return 10 ** (np.floor(np.log10(np.abs(values))) + 1 - digits)


def check_precision(fit: FitState, run: Run) -> None:
    """Refuse output whose rounding matters: noise of that size must hardly move a parameter or a predictor."""
    model, digits = fit.model, significant_figures(run)
    if digits > 15:
        return
    values = fit.draws.values[:, evenly_spaced(len(fit.draws), _DRAWS)]
    rounded = fit.draws.names.isin([name for parameter in model.parameters for name in parameter.names])
    if len(fit.draws) == 1 or any(prior.name == "constant" for prior in model.assigned.values()):
        # Elsewhere, a parameter that never moves has lost all its spread to rounding.
        rounded &= np.ptp(fit.draws.values, axis=1) > 0
    with np.errstate(all="ignore"):
        unit = rounded[:, None] * last_place(values, digits)
        perturbed = values + unit * np.random.default_rng(0).uniform(-0.5, 0.5, values.shape)
        both = [Draws(fit.draws.names, one) for one in (values, perturbed)]
        predictors = [
            [linear_predictors(Prediction(model, draws, seed=0, resp=resp)) for draws in both]
            for resp in model.separately()
        ]
        spoiled = any(
            (np.sqrt(np.square(after - before).mean(axis=-1)) > TOLERANCE * before.std(axis=-1)).any()
            for before, after in ((values, perturbed), *predictors)
        )
    if spoiled:
        raise FileError(
            f"The output has {digits} significant figures, too few for this model: its parameters or predictors "
            "are large beside their spread, or its chains never moved. Run CmdStan again with "
            "'output sig_figs=17'."
        )
