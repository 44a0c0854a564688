"""An exact Gaussian process integrated out of a Gaussian model, then drawn back from its conditional normal."""

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.model.reformulations.base import Reformulation, only_terms
from stanreg.model.reformulations.least_squares import augmented_design, plain_gaussian, triangular_factor
from stanreg.model.reformulations.row_groups import RowGroups
from stanreg.terms.gaussian_process import ExactProcess
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.scope import Build


class MarginalProcess(Reformulation):
    id = "marginal_process"
    label = "Gaussian process integrated out and drawn back"

    def applies(self) -> bool:
        processes = self.model.terms_of(ExactProcess)
        return (
            len(processes) == 1
            and processes[0].covariates.by is None
            and plain_gaussian(self.model)
            and only_terms(self.model, Population, Offset, ExactProcess)
        )

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        response = self.response
        (process,) = self.model.terms_of(ExactProcess)
        textbook = process.fragment(build).parts["rows"]
        assert isinstance(textbook, Fragment)
        data = dict(textbook.data)

        # The process reaches only the mean of the rows at each point, and not their departures from it.
        point_of_row = data.pop(f"Jgp{process.suffix}")
        points = RowGroups(point_of_row)
        XY = augmented_design(self.model)
        means = points.reduce(np.add, XY) / points.sizes[:, None]
        data |= {
            "P": XY.shape[1],
            "O": len(points),
            "observed": point_of_row[points.first],
            "counts": points.sizes,
            "XY": means,
            "R": triangular_factor(XY - means[points.of]),
        }
        fragment = Fragment(
            "reformulations/marginal_process.stan.j2",
            context={**textbook.context, "sigma": response.operands()[1].stan},
            data=data,
            parameters=[*response.scalars.values(), *process.parameters],
            parts={"coefficients": response.predictors["mu"].population.coefficients(build)},
        )
        return tree.substitute(response.key, fragment)
