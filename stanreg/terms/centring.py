"""Normal coefficients with an unknown scale, written so that Stan samples them well.

The sampler sees `z = b / sd * sqrt(1 + sd^2 * information)`. Where the data say little about a coefficient
this is the non-centred form, and where they say much it is the centred one, so neither funnel arises. The
information is a rough guess that conditions the sampler and never changes the posterior.
"""

import numpy as np

from stanreg.terms.scope import Build, Scope


def information(columns: np.ndarray, scope: Scope, build: Build) -> np.ndarray:
    """About the precision that the rows give each column's coefficient. It errs low, which is the safe side."""
    if build.prior_only or scope.nlpar:
        return np.zeros(columns.shape[1])
    in_response_units = scope.dpar.main and scope.dpar.link == "identity"
    return np.square(columns).sum(axis=0) * (1.0 if in_response_units else 0.2) / scope.spread**2
