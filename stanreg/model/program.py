"""A model as Stan sees it: fragments in order, their data, and the way back to public names."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanreg.core.checksum import data_checksum
from stanreg.core.draws import Draws
from stanreg.core.errors import ArgumentError, choose
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.model.checked import CheckedModel
from stanreg.model.common_priors import common_priors
from stanreg.model.declaration import Declaration
from stanreg.model.laplace.approximation import Approximation, approximate
from stanreg.model.likelihood import Correlated
from stanreg.model.reformulations.selection import choose_reformulations
from stanreg.model.stanvar import stanvar_fragment
from stanreg.model.user_functions import check_custom_families
from stanreg.priors.distributions import MULTIVARIATE
from stanreg.terms.scope import Build, Rows

GENERATED = ("log_lik", "y_rep")


class Program:
    """The textbook program or, if `tuned`, the one with its reformulations.

    `generic=True` gives the tuned program for the compile cache, in which every number is data. It is
    standardised if it is given the model's `approximation`. With `named_starts` its parameters keep the textbook's
    shapes, for the user's `init`.
    """

    def __init__(
        self,
        model: CheckedModel,
        generic: bool = False,
        generated: Iterable[str] = (),
        padded: bool = False,
        threads: int = 1,
        tuned: bool = False,
        without: Collection[str] = (),
        approximation: Approximation | None = None,
        named_starts: bool = False,
    ) -> None:
        asked = [generated] if isinstance(generated, str) else list(generated)
        for name in asked:
            choose("generated quantity", name, GENERATED)
        quantities = tuple(name for name in GENERATED if name in asked)
        choose("tuned", tuned, (True, False))
        if tuned and quantities:
            raise ArgumentError(
                "log_lik and y_rep need each row, which the tuned program may have summed away. "
                "Ask for the tuned program or for generated quantities, not both."
            )
        self.model = model = model.original or model
        check_custom_families(model, generic, quantities)
        if "log_lik" in quantities:
            model.latent.require_generated(isinstance(model.likelihood, Correlated))
        rows = Rows(model.rows.frame.assign(**model.stand_ins)) if model.stand_ins else model.rows
        floors = {upper: lower for one in model.classes for upper, lower in one.floors(generic).items()}
        prior_only = model.sample_prior == "only"
        optional = padded and threads == 1 and not named_starts and not _reads_parameters_by_name(model)
        build = Build(
            rows, model.assigned, generic, quantities, prior_only, padded, threads, optional, floors=floors
        )
        textbook = bool(quantities) or not (tuned or generic)
        self.reformulations = choose_reformulations(model, approximation, textbook, threads, without)
        for piece in self.reformulations:
            build = piece.prepare(build)
        self.build = build
        tree = self._textbook()
        for piece in self.reformulations:
            tree = piece.rewrite(tree, build)

        self.fragments = list(tree.walk())
        parameters = [one for fragment in self.fragments for one in fragment.parameters]
        self.parameters = list(dict.fromkeys(parameters))
        self.inits: dict[str, Any] = {}
        covered = {parameter.stan for prior in model.joint_priors for parameter in prior.covered}
        #: The declaration and priors of each parameter that Stan samples.
        self.declarations: list[Fragment] = []
        self.declared: list[Declaration] = []
        for parameter in self.parameters:
            if not parameter.derived and parameter.stan not in covered:
                declaration = Declaration(parameter, build)
                self.declared.append(declaration)
                self.declarations.append(declaration.fragment())
                if declaration.start is not None and declaration.context["fixed"] is None:
                    self.inits[parameter.stan] = declaration.start
        if common := {one.parameter: one.common for one in self.declared if one.common is not None}:
            self.declarations.append(common_priors(common))
        for prior in model.joint_priors:
            self.declarations.append(prior.fragment(build))
            self.parameters += prior.parameters
        self.opening, self.closing = (stanvar_fragment(model.stanvars, end) for end in ("start", "end"))

    def _textbook(self) -> Fragment:
        build = self.build
        flag = {"prior_only": int(build.prior_only)} if build.generic or build.prior_only else {}
        of_responses = {one.stan_size: len(one.rows_in(build.rows)) for one in self.model.responses}
        sizes = {"N": len(build.rows)} | of_responses
        size = Fragment("rows.stan.j2", {"subsets": list(sizes)[1:]}, sizes | flag, key="rows")
        return Fragment(
            "root.stan.j2", parts={"size": size, "likelihoods": self.model.likelihood.fragments(build)}
        )

    @property
    def data(self) -> dict[str, Any]:
        fragments = [*self.fragments, *self.declarations, self.opening, self.closing]
        data = {name: value for fragment in fragments for name, value in fragment.data.items()}
        if self.build.generic:
            return data
        if any(not piece.textbook for piece in self.reformulations):
            # Laplace approximations and factorisations differ in their last digits between machines.
            data["data_checksum"] = Program(self.model).data["data_checksum"]
        else:
            names = (name for parameter in self.model.parameters for name in parameter.names)
            data["data_checksum"] = data_checksum(data, names)
        return data

    @property
    def has_mode(self) -> bool:
        """Whether the joint mode and its curvature describe the posterior."""
        hierarchical = any(term.hierarchical for term in self.model.terms)
        hierarchical |= bool(self.model.latent.parameters)
        useful = not hierarchical or any(piece.gives_mode() for piece in self.reformulations)
        return useful and not self.model.has_joint_prior

    @property
    def work(self) -> float:
        """About the multiply-adds of one gradient."""
        work = float(len(self.model.rows) * sum(term.width() for term in self.model.terms))
        for piece in self.reformulations:
            work = piece.work(work)
        return work

    @property
    def public(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if len(parameter.names)]

    def draws(self, variables: Mapping[str, np.ndarray], extra: Mapping[str, np.ndarray]) -> Draws:
        """Stan's variables, each chains x draws x sizes, under public names. `extra` ones keep their names."""
        chains, count = next(iter([*variables.values(), *extra.values()])).shape[:2]
        constants = self.model.constants
        own = [name for parameter in self.model.parameters for name in parameter.names if name]
        extra_names = {stan: _element_names(stan, values.shape[2:]) for stan, values in extra.items()}
        others = [name for group in extra_names.values() for name in group]
        names = pd.Index([*own, *constants, *others], dtype=object)
        values = np.empty((len(names), chains * count))
        values[len(own) : len(own) + len(constants)] = np.array(list(constants.values()))[:, None]
        sources = [(p.names, variables[p.stan]) for p in self.public]
        for labels, array in [*sources, *((extra_names[stan], array) for stan, array in extra.items())]:
            places = names.get_indexer(pd.Index(labels, dtype=object))
            elements = array.reshape(chains * count, *array.shape[2:]).T.reshape(-1, chains * count)
            values[places[places >= 0]] = elements if (places >= 0).all() else elements[places >= 0]
        return Draws(names, values, chains)


def _reads_parameters_by_name(model: CheckedModel) -> bool:
    """Whether the user's code, a prior's argument or a mixture's order may take an intercept for one number."""
    distributions = [prior.distribution for prior in model.assigned.values() if prior.distribution]
    has_expression = any(not isinstance(arg, float) for prior in distributions for arg in prior.args)
    has_vector_prior = any(prior.name in MULTIVARIATE for prior in distributions)
    return bool(model.stanvars or model.classes) or has_expression or has_vector_prior


def exported_program(model: CheckedModel, generated: Iterable[str], tuned: bool) -> Program:
    """The program for users to read and run. The tuned one is standardised for the main mode."""
    approximation = approximate(model.original or model) if tuned is True and not generated else None
    return Program(model, generated=generated, tuned=tuned, approximation=approximation)


def _element_names(stan: str, shape: tuple[int, ...]) -> list[str]:
    if not shape:
        return [stan]
    return [
        f"{stan}[{','.join(str(k + 1) for k in reversed(index))}]" for index in np.ndindex(*reversed(shape))
    ]
