"""A fit's methods for softmax and custom families."""

import warnings
from typing import Any, Self

from stanreg.core.errors import FamilyError, StanregWarning
from stanreg.families.categorical import Softmax
from stanreg.fit.base import FitBase
from stanreg.inference.sampling import restated
from stanreg.posterior.user_stan.exposed import StanFunction, exposed_functions


class Nominal(FitBase):
    def relevel(self, refcat: Any) -> Self:
        """The same softmax fit against another reference category, without refitting.

        Coefficients and group effects become differences from `refcat`; predictions do not change. The priors
        and the Stan program keep the reference that they were written for, in any refit too.
        """
        family = self.model.responses[0].family
        if not isinstance(family, Softmax):
            raise FamilyError(
                f"The {family.name} family has no reference category. relevel() suits categorical, "
                "multinomial, dirichlet and dirichlet_multinomial fits."
            )
        self.model.check_relevellable()
        # The data's warnings were given when the model was first built.
        with warnings.catch_warnings(action="ignore", category=StanregWarning):
            return type(self)(restated(self._state, self.model.with_family(family.against(refcat))))

    def expose_functions(self, backend: str | None = None) -> dict[str, StanFunction]:
        """The user's Stan functions, as Python callables by name. They broadcast over arrays of arguments.

        They run on the fit's own backend unless another is given. CmdStan compiles each on its first call.
        """
        return exposed_functions(self.model.stanvars, backend or self.settings.backend)
