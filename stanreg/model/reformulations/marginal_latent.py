"""Normal true values integrated out of a Gaussian model, then drawn back exactly from their conditional normal."""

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

#: The program grows with the cube of their number.
MOST_CORRELATED = 4
#: A template without text, for a fragment whose parts and context another one prints.
_SILENT = "root.stan.j2"
_NO_GAPS = np.zeros(1, bool)


def _is_plain(response: Response) -> bool:
    return response.family.has_form(Form.LINEAR_NORMAL) and set(response.additions) <= {"mi"}


def _measurements(
    s: str, gaps: np.ndarray, noise: np.ndarray | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context and data that say which values are measured, and how well."""
    data: dict[str, Any] = {} if noise is None else {f"error{s}": noise**2}
    if gaps.any():
        seen, missing = np.flatnonzero(~gaps) + 1, np.flatnonzero(gaps) + 1
        data |= {f"Nmi{s}": len(missing), f"Jseen{s}": seen, f"gaps{s}": gaps * 1.0}
        data |= {f"Jmi{s}": missing} if noise is None else {}
    return {"s": s, "noisy": noise is not None, "partial": bool(gaps.any())}, data


def _response_node(response: Response, textbook: Fragment) -> Fragment:
    latent, s = response.latent, response.suffix
    context, data = (
        _measurements(s, latent.gaps, latent.noise) if latent else _measurements(s, _NO_GAPS, None)
    )
    context |= {
        "dpars": response.operands(),
        "measured": f"Y{s}",
        "true": f"Yl{s}",
        "own_data": False,
        "peers": [],
    }
    parts = {name: textbook.parts[name] for name in ("response", "predictors")}
    return Fragment(_SILENT, context, data, latent.parameters if latent else (), parts)


def _noisy_node(block: NoisyBlock, k: int) -> Fragment:
    suffixes = [f"_me{block.id}_{j + 1}" for j in range(len(block.true))]
    s, true = suffixes[k], block.true[k]
    context, data = _measurements(s, _NO_GAPS, block.noise[k])
    dpars = [
        Operand(name, f"{one.stan}[{k + 1}]") for name, one in (("mu", block.means), ("sigma", block.sds))
    ]
    context |= {"dpars": dpars, "measured": f"Xn{s}", "true": true.stan, "own_data": True}
    context |= {"block": block.id, "peers": suffixes if block.correlation else []}
    parameters = [block.means, block.sds, *block.correlation, true]
    return Fragment(_SILENT, context, data | {f"Xn{s}": block.measured[k]}, parameters, {"predictors": []})


class MarginalLatent(Reformulation):
    """The true values are normal given their measurements, and at most one outcome is linear in them."""

    id = "marginal_latent"
    label = "latent values integrated out and drawn back"
    latent = True
    takes = Reformulation.takes | {"groups"}

    def applies(self) -> bool:
        latent = self.model.latent
        return (
            bool(latent.parameters)
            and not (latent.subsets or isinstance(self.model.likelihood, Correlated))
            and all(_is_plain(source.response) for source in latent.sources if source.parameters)
            and not any(block.group for block in latent.blocks)
            and not any(one.index for one in latent.missing)
            and len(latent.terms) <= 1
            and all(map(self._is_linear, latent.terms))
        )

    def pays(self) -> bool:
        return all(
            len(block.true) <= MOST_CORRELATED for block in self.model.latent.blocks if block.correlation
        )

    def _is_linear(self, term: LatentEffects) -> bool:
        scope = term.scope
        return (
            _is_plain(scope.response)
            and scope.dpar.name == "mu"
            and not (scope.nlpar or term.ordered)
            and not any(other.serial for other in scope.response.predictors["mu"].terms)
            and all(len(calls) == 1 for calls in term.calls)
        )

    def gives_mode(self) -> bool:
        return not any(term.hierarchical for term in self.model.terms if term not in self.model.latent.terms)

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        latent = self.model.latent
        for key in [one.key for one in latent.sources] + [block.key for block in latent.blocks]:
            tree = tree.substitute(key, Fragment(_SILENT))
        users = [term.scope.response for term in latent.terms]
        owners = [one.response for one in latent.sources if one.parameters and one.response not in users]
        sources = [_response_node(one, tree.find(one.key)) for one in owners]
        sources += [_noisy_node(block, k) for block in latent.blocks for k in range(len(block.true))]
        # For each true value, the coefficients that multiply it, and whether data do too.
        slopes: dict[str, list[tuple[int, bool]]] = {}
        for term in latent.terms:
            for k, ((call,), multiplied) in enumerate(zip(term.calls, term.multiplied, strict=True), 1):
                slopes.setdefault(term.values[call].stan, []).append((k, multiplied))
        fragment = Fragment(
            "reformulations/marginal_latent.stan.j2",
            {"slopes": slopes, "effects": latent.terms[0].suffix if latent.terms else ""},
            parts={
                "sources": sources,
                "outcomes": [_response_node(one, tree.find(one.key)) for one in users],
            },
        )
        others = [tree.find(one.key) for one in self.model.responses if one not in (*owners, *users)]
        return replace(tree, parts={**tree.parts, "likelihoods": [fragment, *others]})
