"""Which component of a mixture each observation came from."""

import numpy as np
import pandas as pd

from stanreg.core.errors import ArgumentError, choose
from stanreg.families.mixture import Mixture
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity


def membership(prediction: Prediction, log: bool) -> Quantity:
    """The probability of each component, given the observation's responses."""
    choose("log", log, (True, False))
    if len(prediction.responses) > 1:
        prediction.model.response(None)  # Asks for resp=.
    family = prediction.responses[0].family
    if not isinstance(family, Mixture):
        raise ArgumentError(f"A {family.name} model has no components. Fit one with family=mixture(...).")

    def compute(chunk: Chunk) -> np.ndarray:
        joint = family.log_joint(chunk.ys[0], chunk.ps[0])
        joint -= np.logaddexp.reduce(joint)
        return joint if log else np.exp(joint)

    labels = pd.Index([f"P(K = {k + 1} | Y)" for k in range(len(family.components))], name="component")
    return Quantity(prediction, compute, labels, observed=True, by_unit=True)
