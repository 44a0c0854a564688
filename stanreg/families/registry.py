"""Finding a family by name."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any

from stanreg.core.errors import FamilyError, correction, listing
from stanreg.families.base import FAMILIES, Family

_ONLY_IN_BRMS = ("gen_extreme_value",)
#: What other software calls a family.
_SYNONYMS = {
    "t": "'student'",
    "student_t": "'student'",
    "binary": "'bernoulli'",
    "logistic": "'bernoulli' for logistic regression",
    "logit": "'bernoulli' for logistic regression",
    "probit": "bernoulli(link='probit')",
    "negative_binomial": "'negbinomial'",
    "negativebinomial": "'negbinomial'",
    "nbinom2": "'negbinomial'",
    "ordinal": "'cumulative', 'sratio', 'cratio' or 'acat'",
    "softmax": "'categorical'",
    "wald": "'inverse.gaussian'",
}


@cache
def _import_built_in() -> None:
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)


def families() -> dict[str, type[Family]]:
    """Every known family, by its own name."""
    _import_built_in()
    return {kind.name: kind for kind in FAMILIES.values()}


def family(name: str, link: str | None = None, **options: Any) -> Family:
    """A family by name, in any letter case, as in `family("bernoulli", link="probit")`.

    Args:
        name: The family's name in brms.
        link: The link of `mu`; by default the family's usual one.
        options: The further arguments of that family's constructor, such as `link_sigma` or `refcat`.

    Returns:
        The family. Each also has a constructor of its own, such as `stanreg.bernoulli`.

    Examples:
        >>> import stanreg
        >>> stanreg.family("bernoulli", link="probit")
        bernoulli(link='probit')
    """
    _import_built_in()
    kind = FAMILIES.get(name.casefold()) if isinstance(name, str) else None
    if kind is None and str(name).casefold().startswith("mixture"):
        raise FamilyError(
            "A mixture is made of other families. In Python, write mixture('gaussian', nmix=2)."
        )
    if kind is None and str(name).casefold() in _ONLY_IN_BRMS:
        raise FamilyError(f"brms's family {name!r} is not supported. Write its density with custom_family().")
    if kind is None:
        synonym = _SYNONYMS.get(str(name).casefold())
        mend = f"Write {synonym}." if synonym else correction(name, families())
        mend = mend or f"It has {listing(sorted(families(), key=str.casefold), len(families()))}."
        raise FamilyError(f"stanreg has no family {name!r}. {mend}")
    return kind(link=link, **options)


def as_family(given: Any) -> Family:
    """A family from a name, a constructor or a family."""
    _import_built_in()  # The additions come with them.
    if isinstance(given, Family):
        return given
    if isinstance(given, type) and issubclass(given, Family):
        return given()
    return family(given)
