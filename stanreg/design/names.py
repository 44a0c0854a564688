"""Coefficient names, as brms writes them."""

from collections.abc import Iterable

_SPELLED = {"+": "P", "-": "M", "*": "MU", "/": "D", "^": "E", "=": "EQ", "$": "USD"}
_CLEANING = str.maketrans(_SPELLED | dict.fromkeys(" ()[],\"'?`", ""))


def brms_name(text: str) -> str:
    """Clean a name as brms does: `I(x^2)` becomes `IxE2`."""
    return text.translate(_CLEANING)


def unique_names(names: Iterable[str]) -> list[str]:
    """The names, with `_2`, `_3`, ... added to repeats. A name that occurs once never changes."""
    given = list(names)
    taken = set(given)
    counts: dict[str, int] = {}
    result = []
    for name in given:
        unique = name
        if name in counts:
            while unique in taken:
                counts[name] += 1
                unique = f"{name}_{counts[name]}"
            taken.add(unique)
        counts.setdefault(name, 1)
        result.append(unique)
    return result
