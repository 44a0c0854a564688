"""A parameter's Stan declaration and prior statements, from its record and its assigned priors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanreg.core.errors import PriorError
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.formula.stan import to_stan
from stanreg.model.common_priors import is_common
from stanreg.priors.distributions import LAWS, WHOLE, Distribution
from stanreg.priors.matching import Assigned
from stanreg.terms.scope import Build

#: So many normal priors on coefficients cost a gradient a few microseconds in the table of common priors.
FEW_NORMALS = 50


@dataclass(frozen=True)
class Statement:
    """`x[where] ~ name(args)`. `where` is None for all elements, their positions, or the data that hold them."""

    name: str
    args: Sequence[Any]
    where: Sequence[int] | str | None = None
    #: Bounds to normalise by, which matter only when the arguments are parameters.
    truncation: tuple[float, float] | None = None
    #: It is written for one element at a time. stanli loses the truncation of a vector with single arguments.
    looped: bool = False


def plausible_values(parameter: Parameter, priors: Sequence[Assigned]) -> tuple[np.ndarray, np.ndarray]:
    """Each element's centre and spread as the data suggest them, or as the user's prior does if that is narrower."""
    centre = parameter.elements(parameter.centre).copy()
    scale = parameter.elements(parameter.scale).copy()
    for k, prior in enumerate(priors):
        if not (prior.distribution and prior.source) or parameter.type == "ordered":
            continue
        width = prior.distribution.argument("sigma", math.inf)
        # Only the prior knows where a non-linear parameter lies.
        if width < scale[k] or parameter.slots[k].nlpar:
            centre[k] = prior.distribution.argument("mu", centre[k])
            scale[k] = width if math.isfinite(width) else scale[k]
    return centre, scale


def inside_bounds(centre: np.ndarray, scale: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The centres, each kept a spread away from its bounds, or midway between them."""
    margin = np.minimum(scale, (upper - lower) / 2)
    return np.clip(centre, lower + margin, upper - margin)


class Declaration:
    """Works out the template's context, the data that replace its numbers, and a starting value."""

    def __init__(self, parameter: Parameter, build: Build) -> None:
        self.parameter, self.generic, self.compiled = parameter, build.generic, build.padded
        self.priors = [build.priors[slot] for slot in parameter.slots]
        self.data: dict[str, Any] = {}
        self.start: Any = None
        #: Its priors that go in the program's table of common ones, by position; None if it has no place there.
        self.common: dict[int, Distribution] | None = None
        self.context: dict[str, Any] = {"p": parameter, "constraints": {}, "fixed": None, "statements": []}
        whitened = build.whitened and not parameter.mixing
        self.context["declared"] = not whitened
        self._check()
        if whitened:
            self._state(np.flatnonzero([prior.name not in ("constant", *WHOLE) for prior in self.priors]))
        elif parameter.type in WHOLE.values():
            self._whole(self.priors[0] if self.priors else None)
        elif len(parameter.slots) == parameter.size:
            self._elementwise()
        if floor := build.floors.get(parameter.stan):
            for role in self.context["constraints"]:
                self.data.pop(f"{parameter.stan}_{role}", None)
            self.context["constraints"] = {"lower": floor}

    def _check(self) -> None:
        """Refuse the priors that no program can state, whatever its coordinates."""
        constants = [one.distribution for one in self.priors if one.distribution and one.name == "constant"]
        if not all(isinstance(one.args[0], float) for one in constants):
            raise PriorError("constant() takes a number.")
        ordered = self.parameter.type == "ordered" and len(constants) < len(self.priors)
        if ordered and (constants or np.isfinite([(one.lower, one.upper) for one in self.priors]).any()):
            raise PriorError("Ordered thresholds take no bounds, and constant() only on all of them.")

    def fragment(self) -> Fragment:
        return Fragment("parameter.stan.j2", self.context | {"numbers": self.data}, self.data)

    def _number(self, role: str, values: Any, literal: bool = False) -> Any:
        """A number to write in, or the name of the data that hold it."""
        values = np.asarray(values)
        uniform = values.size and (values == values.flat[0]).all()
        if uniform and (literal or not self.generic):
            return values.flat[0].item()
        self.data[name := f"{self.parameter.stan}_{role}"] = values
        return name

    def _whole(self, prior: Assigned | None) -> None:
        if prior is None and self.parameter.shape == (1, 1):  # It stands in for a larger correlation matrix.
            self.context["statements"] = [Statement("lkj", [self._number("eta", 1.0)])]
        if prior is None or prior.distribution is None:
            return
        values = prior.distribution.args
        if prior.name == "dirichlet":
            if len(values) not in (1, self.parameter.size):
                raise PriorError(f"The prior {prior.text!r} needs one number or {self.parameter.size}.")
            args = [self._number("concentration", np.broadcast_to(values, self.parameter.shape))]
        else:
            args = [
                self._number("eta", values[0]) if isinstance(values[0], float) else to_stan(values[0], str)
            ]
        self.context["statements"] = [Statement(prior.name, args)]

    def _elementwise(self) -> None:
        p, priors = self.parameter, self.priors
        constant = np.array([prior.name == "constant" for prior in priors], bool)
        if constant.any():
            self._fix(constant)
        free = np.flatnonzero(~constant)
        shape = (len(free),) if constant.any() else p.shape
        lower, upper = (np.array([getattr(priors[k], side) for k in free]) for side in ("lower", "upper"))
        centre, scale = (values[free] for values in plausible_values(p, priors))
        bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
        if p.type == "ordered" and not constant.all():
            self.start = centre
        elif bounded:
            for side, values in (("lower", lower), ("upper", upper)):
                if np.isfinite(values).any():
                    natural = all(
                        getattr(p.slots[k], side) == value and value in (-1, 0, 1)
                        for k, value in zip(free.tolist(), values, strict=True)
                    )
                    shaped = values.reshape(shape, order="F")
                    self.context["constraints"][side] = self._number(side, shaped, natural)
            if (scale != 1).any() or centre.any():
                self.start = inside_bounds(centre, scale, lower, upper).reshape(shape, order="F")
        elif self.context["fixed"] is None or len(free):
            # The program that users read shows these only where Stan would struggle without them.
            awkward = (np.abs(np.log10(scale)) > 2).any() or (np.abs(centre) > 100 * scale).any()
            if self.generic or awkward:
                for role, values in (("offset", centre), ("multiplier", scale)):
                    self.context["constraints"][role] = self._number(role, values.reshape(shape, order="F"))
        if p.fragile and self.start is None:
            self.start = centre.reshape(shape, order="F")
        self._state(free)

    def _fix(self, constant: np.ndarray) -> None:
        stated = [prior.distribution for prior in self.priors if prior.distribution]
        values = [one.args[0] for one in stated if one.name == "constant"]
        shown = self._number("fixed", values[0] if self.parameter.type == "real" else values)
        self.context["fixed"] = {"values": shown, "count": len(values), "all": bool(constant.all())}
        if not constant.all():
            self.data[f"{self.parameter.stan}_order"] = np.argsort(np.argsort(constant, kind="stable")) + 1
            self.context["fixed"]["count"] = self._number("nfixed", len(values))

    def _state(self, free: np.ndarray) -> None:
        p = self.parameter
        groups: dict[Any, list[int]] = {}
        if self.generic and p.type not in WHOLE.values() and len(p.slots) == p.size:
            self.common = {}
            # The table serves one element at a time, but a vectorised statement adds a second to the compile.
            many = not self.compiled or sum(prior.name == "normal" for prior in self.priors) > FEW_NORMALS
            if many and p.dims and all(slot.class_ == "b" for slot in p.slots):
                groups["normal"] = []
        for k in free.tolist():
            prior = self.priors[k]
            if prior.distribution is None:
                continue
            if self.common is not None and is_common(prior.distribution) and prior.name not in groups:
                self.common[k] = prior.distribution
            else:
                merged = self.generic and prior.distribution.numeric
                group = prior.name if merged else (prior.text, prior.lower, prior.upper)
                groups.setdefault(group, []).append(k)
        for key in sorted(groups, key=lambda key: key if isinstance(key, str) else "~"):
            places = np.array(groups[key], int)
            chosen = [one for k in places if (one := self.priors[k].distribution)]
            if isinstance(key, str):
                table = np.array([one.args for one in chosen]).reshape(len(places), len(LAWS[key].arguments))
                args = [self._number(f"{key}_{j + 1}", column) for j, column in enumerate(table.T)]
                statement = Statement(key, args, self._number(f"{key}_at", places + 1))
                self.data[f"{statement.where}_size"] = np.asarray(len(places))
            else:
                args = [arg if isinstance(arg, float) else to_stan(arg, str) for arg in chosen[0].args]
                where = None if len(places) == self.parameter.size else (places + 1).tolist()
                cut = not chosen[0].numeric and chosen[0].name in LAWS and np.isfinite(key[1:]).any()
                looped = bool(cut and chosen[0].alike and self.parameter.dims and (not where or where[1:]))
                statement = Statement(chosen[0].name, args, where, key[1:] if cut else None, looped)
            self.context["statements"].append(statement)
