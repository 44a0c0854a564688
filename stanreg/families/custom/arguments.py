"""The arguments of `custom_family`, checked."""

import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from stanreg.core.errors import FamilyError, choose, listing
from stanreg.core.links import LINKS
from stanreg.families.base import SCALED, Dpar

_WIDE, _VAGUE, _SHARE = "student_t(3, 0, 2.5)", "gamma(0.01, 0.01)", ("beta(1, 1)", "logistic(0, 1)")
#: As in brms, a familiar name brings default priors: for one number, and for an intercept. Others are flat.
_DEFAULTS = {
    "mu": ("", SCALED),
    "sigma": (SCALED, _WIDE),
    "shape": (_VAGUE, _WIDE),
    "phi": (_VAGUE, _WIDE),
    "nu": ("gamma(2, 0.1)", "normal(2.7, 0.8)"),
    "kappa": ("gamma(2, 0.01)", "normal(5.0, 0.8)"),
    "beta": ("gamma(1, 0.1)", "normal(1.7, 1.3)"),
    "bs": ("gamma(1, 1)", "normal(-0.6, 1.3)"),
    "xi": ("normal(0, 2.5)", "normal(0, 4)"),
    "alpha": ("normal(0, 4)", "normal(0, 4)"),
    "disc": ("", "normal(0, 1)"),
    **dict.fromkeys(("zi", "hu", "zoi", "coi", "bias", "quantile"), _SHARE),
}
_TAKEN = ("N", "n", "Y", "X", "K", "b", "Intercept", "sd", "cor", "ncat", "weights", "trials")
_VAR = re.compile(r"([A-Za-z]\w*|-?\d+(?:\.\d+)?)(\[[\w ,:]+\])?", re.ASCII)
_ADDED = re.compile(r"(vint|vreal)\d+|trials|weights")


@dataclass(frozen=True)
class Var:
    """One of `vars`: a name or a number, and any index in brackets."""

    name: str
    index: str

    def __str__(self) -> str:
        return self.name + self.index

    @property
    def added(self) -> bool:
        """Whether it comes from an addition to the response."""
        return bool(_ADDED.fullmatch(self.name))

    @property
    def by_row(self) -> bool:
        return "n" in re.findall(r"\w+", self.index)


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]


def for_each(what: str, given: Any, dpars: list[str]) -> list[Any]:
    """One value for each parameter, from one for all."""
    values = as_list(given) or [None]
    if isinstance(given, dict | set) or len(values) not in (1, len(dpars)):
        raise FamilyError(f"{what} needs one value, or a list of one for each of {listing(dpars)}.")
    return values * len(dpars) if len(values) == 1 else values


def bound(value: Any) -> float | None:
    """A finite bound, or None."""
    if pd.isna(value) is True:
        return None
    if not isinstance(value, Real):
        raise FamilyError(f"lb and ub hold numbers, or None for no bound; not {value!r}.")
    return float(value) if math.isfinite(value) else None


def check_names(name: Any, dpars: list[Any]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise FamilyError(
            f"A custom family's name is that of its Stan density, less the suffix: not {name!r}."
        )
    for dpar in dpars:
        if not isinstance(dpar, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9]*", dpar):
            raise FamilyError(f"A parameter's name holds only letters and digits, unlike {dpar!r}.")
        if dpar in _TAKEN or _ADDED.fullmatch(dpar) or dpars.count(dpar) > 1:
            raise FamilyError(f"The name {dpar!r} is already in use in the model. Rename that parameter.")
    if "mu" not in dpars:
        raise FamilyError(
            "A custom family needs a parameter 'mu', which the formula predicts. Add it to dpars."
        )


def read_dpar(name: str, link: str, lb: float | None, ub: float | None, categorical: bool) -> Dpar:
    choose("link", link, LINKS)
    lower, upper = -math.inf if lb is None else lb, math.inf if ub is None else ub
    if lower >= upper:
        raise FamilyError(f"The lower bound of {name!r} must lie below its upper bound.")
    prior, intercept_prior = _DEFAULTS.get(name.rstrip("0123456789"), ("", ""))
    if link == "identity" and name != "mu" and prior != SCALED:
        intercept_prior = prior
    main = name == "mu" or (categorical and name.startswith("mu"))
    return Dpar(name, (link,), lower, upper, prior, intercept_prior, main=main, apart=name != "mu")


def read_var(text: Any, loop: bool) -> Var:
    found = _VAR.fullmatch(str(text).strip())
    if not found:
        raise FamilyError(f"vars holds Stan names such as 'n_cat' or 'vint1[n]', not {text!r}.")
    var = Var(found[1], found[2] or "")
    index = "[n]" if loop else ""
    if (var.added and var.index.replace(" ", "") != index) or (var.by_row and not loop):
        raise FamilyError(f"With loop={loop}, write {var.name + index!r} in vars, not {text!r}.")
    return var
