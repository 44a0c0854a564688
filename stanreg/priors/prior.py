"""`prior`: one prior as the user writes it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from stanreg.core.arguments import entry_point
from stanreg.core.errors import PriorError

ADDRESS = ("class_", "coef", "group", "resp", "dpar", "nlpar")


@dataclass(frozen=True)
class Prior:
    """A distribution and the address of the parameters that it covers. Make it with `prior`."""

    prior: str
    class_: str = "b"
    coef: str = ""
    group: str = ""
    resp: str = ""
    dpar: str = ""
    nlpar: str = ""
    lb: float | None = None
    ub: float | None = None
    tag: str = ""

    @property
    def address(self) -> tuple[str, ...]:
        return tuple(getattr(self, part) for part in ADDRESS)

    def __add__(self, other: "Prior | Iterable[Prior]") -> "Priors":
        return Priors([self]) + other

    def __radd__(self, other: Iterable["Prior"]) -> "Priors":
        return Priors(other) + self

    def __repr__(self) -> str:
        given = [f"{key}={getattr(self, key)!r}" for key in (*ADDRESS, "tag") if getattr(self, key)]
        given += [f"{key}={getattr(self, key):g}" for key in ("lb", "ub") if getattr(self, key) is not None]
        return f"prior({self.prior!r}, {', '.join(given)})"


class Priors(list[Prior]):
    """A list of priors that `+` extends by one or by several."""

    def __add__(self, other: Any) -> "Priors":  # type: ignore[override]
        return Priors([*self, *as_priors(other)])

    __iadd__ = __add__


def _text(part: Any) -> str:
    return "" if part is None else str(part)


def _bound(name: str, value: Any) -> float | None:
    if value is None or value is pd.NA or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise PriorError(f"{name} must be a number, not {value!r}.") from None
    return None if math.isnan(number) else number


@entry_point
def prior(
    prior: str = "",
    class_: str = "b",
    *,
    coef: str | int | Iterable[str | int] = "",
    group: str = "",
    resp: str = "",
    dpar: str = "",
    nlpar: str = "",
    lb: float | str | None = None,
    ub: float | str | None = None,
    tag: str = "",
) -> Prior | Priors:
    """Set a prior, as in `prior("normal(0, 5)", class_="b", coef="x")`. Combine with a list or `+`.

    Args:
        prior: A Stan distribution, `constant(value)`, or "" for a flat prior.
        class_: The kind of parameter: `b`, `Intercept`, `sd`, `cor`, `sigma`, ...
        coef: One coefficient of the class, or a list of several.
        group: One grouping factor.
        resp: One response of a multivariate model.
        dpar: One distributional parameter, softmax category or tree node. Without it, the prior covers
            `mu`, every category and every node.
        nlpar: One non-linear parameter.
        lb: A lower bound.
        ub: An upper bound.
        tag: A name under which `prior_sensitivity` can scale these priors alone. The draws gain `lprior_<tag>`.

    Returns:
        A prior for the argument `prior` of `brm` or `Model`; for a list of coefficients, a list with one for each.

    Examples:
        >>> import stanreg
        >>> len(stanreg.prior("normal(0, 5)", coef="x") + stanreg.prior("exponential(1)", class_="sigma"))
        2
    """
    if not isinstance(prior, str):
        raise PriorError(f"A prior is text such as 'normal(0, 5)', not {type(prior).__name__}.")
    if not isinstance(tag, str) or not re.fullmatch(r"\w*", tag):
        raise PriorError(f"A tag is a name of letters, digits and underscores, not {tag!r}.")
    class_, group, resp, dpar, nlpar = map(_text, (class_, group, resp, dpar, nlpar))
    stated = Prior(
        prior.strip(), class_, "", group, resp, dpar, nlpar, _bound("lb", lb), _bound("ub", ub), tag
    )
    if isinstance(coef, str) or not isinstance(coef, Iterable):
        return replace(stated, coef=_text(coef))
    names = [_text(name) for name in coef]
    if not names or not all(names):
        raise PriorError(
            "A list in coef= needs the name of each coefficient. For the whole class, leave coef out."
        )
    return Priors(replace(stated, coef=name) for name in dict.fromkeys(names))


def as_priors(given: Any) -> list[Prior]:
    """A flat list from None, one prior, nested lists, or an edited `default_prior` table."""
    if given is None:
        return []
    if isinstance(given, Prior):
        return [given]
    if isinstance(given, pd.DataFrame) and {"prior", "class"} <= set(given.columns):
        table = given.rename(columns={"class": "class_"}).filter(["prior", *ADDRESS, "lb", "ub", "tag"])
        rows = as_priors([prior(**row) for row in table.astype(object).fillna("").to_dict("records")])
        return [row for row in rows if row.prior or row.lb is not None or row.ub is not None]
    if isinstance(given, list | tuple):
        return [one for item in given for one in as_priors(item)]
    raise PriorError(f"{given!r} is not a prior. Write prior('normal(0, 5)', class_='b'), or a list of them.")
