"""What `choice()` may say about tastes: their signs, and the price in whose units they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from stanreg.core.errors import FamilyError


@dataclass(frozen=True)
class TasteOptions:
    """`model/tastes/` turns them into the utility's form."""

    #: 1 or -1, by the name of a column, a term or a coefficient.
    signs: Mapping[str, int] = field(default_factory=dict)
    price: str | None = None

    @classmethod
    def checked(cls, signs: Any, price: Any) -> "TasteOptions":
        """From the user's arguments."""
        signs = {} if signs is None else signs
        if not isinstance(signs, Mapping) or not all(
            isinstance(name, str) and isinstance(sign, Real) and sign in (1, -1)
            for name, sign in signs.items()
        ):
            raise FamilyError(
                f"signs gives attributes a 1 or a -1, as in signs={{'cost': -1}}, not {signs!r}."
            )
        if not isinstance(price, str | None):
            raise FamilyError(f"price is the name of the price's column, such as 'cost', not {price!r}.")
        if price and signs.get(price) == 1:
            raise FamilyError(
                f"Nobody likes to pay, so the price {price!r} cannot have the sign 1. Leave it out."
            )
        return cls({name: int(sign) for name, sign in signs.items()}, price)

    def __bool__(self) -> bool:
        return bool(self.options)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that were given."""
        return {name: value for name, value in (("signs", self.signs), ("price", self.price)) if value}
