"""Observed responses on the scale of the predictions that they are plotted beside."""

import numpy as np
import pandas as pd

from stanreg.core.links import LINKS
from stanreg.model.response import Response
from stanreg.terms.offset import Offset


def observed_shares(response: Response, frame: pd.DataFrame) -> pd.DataFrame:
    """Rows x categories (or one column) of the response, as shares where it counts trials."""
    values = response.family.numeric(response.encoded(frame)[..., None])[..., 0]
    trials = response.known(frame, likelihood=False).get("trials", 1)
    with np.errstate(invalid="ignore"):
        return pd.DataFrame(np.atleast_2d(values / trials).T)


def at_exposure(
    response: Response, observed: pd.DataFrame, own: pd.DataFrame, held: pd.DataFrame
) -> pd.DataFrame:
    """The observed responses, moved from the `offset()` and `rate()` of their `own` rows to those of `held`."""
    family = response.family
    if rate := response.additions.get("rate"):
        observed = observed.mul(rate.known(held)["rate"] / rate.known(own)["rate"], axis=0)
    offsets = response.predictors["mu"].terms_of(Offset) if "mu" in response.predictors else []
    # An offset to a hazard or to a latent scale moves no single response by a known amount.
    if not offsets or family.categories or "bhaz" in family.additions:
        return observed
    link = LINKS[family.prior_link or family.link]
    shift = sum(offset.values(held) - offset.values(own) for offset in offsets)
    with np.errstate(all="ignore"):
        if link is LINKS["log"]:
            return observed.mul(np.exp(shift), axis=0)
        return pd.DataFrame(link.inverse(link.forward(observed[0].to_numpy()) + shift))
