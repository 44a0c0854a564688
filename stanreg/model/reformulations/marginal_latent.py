"""Normal true values integrated out of a Gaussian model, then drawn back exactly from their conditional normal.

A *source* is a variable whose true values are unknown: a response with `mi()`, or a predictor in `me()`. The *outcome*
is the response whose mean is linear in them. Each becomes a fragment without text, which the template reads.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from stanreg.core.fragment import Fragment, Operand
from stanreg.families.base import Form
from stanreg.model.likelihood import Correlated
from stanreg.model.reformulations.base import Reformulation
from stanreg.model.response import Response
from stanreg.terms.latent_effects import LatentEffects
from stanreg.terms.measurement_error import NoisyBlock
from stanreg.terms.scope import Build

#: The most `me()` predictors that may be correlated. The program's length grows with the cube of their number.
MOST_CORRELATED = 4
#: A template without text, for a fragment whose parts and context another one prints.
_NO_TEXT = "root.stan.j2"


def _is_plain_gaussian(response: Response) -> bool:
    return response.family.has_form(Form.LINEAR_NORMAL) and set(response.additions) <= {"mi"}


def _is_linear(term: LatentEffects) -> bool:
    """Whether the term makes the mean of independent Gaussian rows linear in the true values."""
    scope = term.scope
    return (
        _is_plain_gaussian(scope.response)
        and scope.dpar.name == "mu"
        and not (scope.nlpar or term.ordered)
        and not any(other.serial for other in scope.response.predictors["mu"].terms)
        and all(len(factors) == 1 for factors in term.calls)
    )


def _response_variable(response: Response, textbook: Fragment) -> Fragment:
    """A response as a source or as the outcome, with the data that say which values are measured and how well."""
    latent = response.latent
    s = response.suffix
    # A response may be measured with known error, have missing values (gaps), or both.
    noisy = latent is not None and latent.noisy
    has_gaps = latent is not None and bool(latent.gaps.any())

    data: dict[str, Any] = {}
    if latent and latent.noise is not None:
        data[f"error_var{s}"] = latent.noise**2
    if latent and has_gaps:
        missing = np.flatnonzero(latent.gaps)
        data[f"Nmi{s}"] = len(missing)
        data[f"Jseen{s}"] = np.flatnonzero(~latent.gaps) + 1
        data[f"gaps{s}"] = latent.gaps.astype(float)
        if not noisy:
            data[f"Jmi{s}"] = missing + 1

    context = {
        "s": s,
        "is_response": True,
        "noisy": noisy,
        "has_gaps": has_gaps,
        "dpars": response.operands(),
        "measured": f"Y{s}",
        "true": f"Yl{s}",
        "correlated_set": [],
    }
    parts = {name: textbook.parts[name] for name in ("response", "predictors")}
    return Fragment(_NO_TEXT, context, data, latent.parameters if latent else (), parts)


def _noisy_variables(block: NoisyBlock) -> list[Fragment]:
    """The `me()` predictors of a block, as sources."""
    suffixes = [f"_me{block.id}_{place + 1}" for place in range(len(block.true))]
    variables = []
    for place, (s, true) in enumerate(zip(suffixes, block.true, strict=True)):
        mean = Operand("mu", f"{block.means.stan}[{place + 1}]")
        sd = Operand("sigma", f"{block.sds.stan}[{place + 1}]")
        context = {
            "s": s,
            "is_response": False,
            "noisy": True,
            "has_gaps": False,
            "dpars": [mean, sd],
            "measured": f"Xn{s}",
            "true": true.stan,
            "block": block.id,
            "correlated_set": suffixes if block.correlation else [],
        }
        data = {f"error_var{s}": block.noise[place] ** 2, f"Xn{s}": block.measured[place]}
        parameters = [block.means, block.sds, *block.correlation, true]
        variables.append(Fragment(_NO_TEXT, context, data, parameters, {"predictors": []}))
    return variables


def _slopes(term: LatentEffects) -> dict[str, list[dict[str, Any]]]:
    """For the Stan name of each true value: the coefficients that multiply it, and whether a covariate does too."""
    slopes: dict[str, list[dict[str, Any]]] = {}
    for number, ((call,), multiplied) in enumerate(zip(term.calls, term.multiplied, strict=True), 1):
        true = term.values[call].stan
        slopes.setdefault(true, []).append({"number": number, "has_covariate": multiplied})
    return slopes


class MarginalLatent(Reformulation):
    """The true values are normal given their measurements, and at most one outcome is linear in them."""

    id = "marginal_latent"
    label = "latent values integrated out and drawn back"
    latent = True

    def applies(self) -> bool:
        latent = self.model.latent
        return (
            bool(latent.parameters)
            and not latent.subsets
            and not isinstance(self.model.likelihood, Correlated)
            and all(_is_plain_gaussian(source.response) for source in latent.sources if source.parameters)
            # With `gr` or `idx`, several rows share a true value, and so are no longer independent without it.
            and not any(block.group for block in latent.blocks)
            and not any(predictor.index for predictor in latent.missing)
            and len(latent.terms) <= 1
            and all(_is_linear(term) for term in latent.terms)
        )

    def pays(self) -> bool:
        correlated = [block for block in self.model.latent.blocks if block.correlation]
        return all(len(block.true) <= MOST_CORRELATED for block in correlated)

    def gives_mode(self) -> bool:
        """Whether the true values were all that made the model hierarchical."""
        remaining = [term for term in self.model.terms if term not in self.model.latent.terms]
        return not any(term.hierarchical for term in remaining)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        latent = self.model.latent
        # The true values are no longer parameters.
        for key in [source.key for source in latent.sources] + [block.key for block in latent.blocks]:
            tree = tree.substitute(key, Fragment(_NO_TEXT))

        outcomes = [term.scope.response for term in latent.terms]
        incomplete = [source.response for source in latent.sources if source.parameters]
        sources = [
            _response_variable(response, tree.find(response.key))
            for response in incomplete
            if response not in outcomes
        ]
        for block in latent.blocks:
            sources += _noisy_variables(block)

        context: dict[str, Any] = {"slopes": {}, "term_suffix": ""}
        if latent.terms:
            (term,) = latent.terms
            context = {"slopes": _slopes(term), "term_suffix": term.suffix}
        parts = {
            "sources": sources,
            "outcomes": [_response_variable(response, tree.find(response.key)) for response in outcomes],
        }
        marginal = Fragment("reformulations/marginal_latent.stan.j2", context, parts=parts)

        replaced = [*incomplete, *outcomes]
        unchanged = [tree.find(response.key) for response in self.model.responses if response not in replaced]
        return replace(tree, parts={**tree.parts, "likelihoods": [marginal, *unchanged]})
