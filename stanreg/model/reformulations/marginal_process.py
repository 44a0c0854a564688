"""An exact Gaussian process integrated out of a Gaussian model, then drawn back from its conditional normal."""

import numpy as np
import pandas as pd

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.base import Reformulation, only_terms
from stanreg.model.reformulations.linear import augmented_design, triangular_factor
from stanreg.model.reformulations.sufficient import plain_gaussian
from stanreg.terms.gaussian_process import ExactProcess
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


class MarginalProcess(Reformulation):
    id = "marginal_process"
    label = "Gaussian process integrated out and drawn back"

    def applies(self) -> bool:
        model = self.model
        processes = model.terms_of(ExactProcess)
        simple = len(processes) == 1 and processes[0].covariates.by is None
        return simple and plain_gaussian(model) and only_terms(model, Population, Offset, ExactProcess)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        model = self.model
        response, (process,) = model.responses[0], model.terms_of(ExactProcess)
        textbook, s = process.fragment(build).parts["rows"], process.suffix
        assert isinstance(textbook, Fragment)
        data = dict(textbook.data)
        places, design = data.pop(f"Jgp{s}"), augmented_design(model)
        by_point = pd.DataFrame(design).groupby(places)
        fragment = Fragment(
            "reformulations/marginal_process.stan.j2",
            {**textbook.context, "sigma": response.operands()[1].stan},
            {
                **data,
                "P": design.shape[1],
                "O": by_point.ngroups,
                "observed": np.unique(places),
                "counts": by_point.size().to_numpy(),
                "XY": by_point.mean().to_numpy(),
                "R": triangular_factor(design - by_point.transform("mean").to_numpy()),
            },
            [*response.scalars.values(), *process.parameters],
            {"coefficients": response.predictors["mu"].population.coefficients(build)},
        )
        return tree.substitute(response.key, fragment)
