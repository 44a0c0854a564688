"""A piece of a Stan program: a template with its context, data and parameters."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stanreg.core.parameter import Parameter


@dataclass(frozen=True, eq=False)
class Fragment:
    """A node in the tree that becomes a program.

    The template's macros `functions`, `data`, `transformed_data`, `parameters`, `transformed_parameters`,
    `model` and `generated_quantities` go into the blocks of those names, parts first. It calls any other
    macro of its `parts` by the part's name.
    """

    #: A name under `stan_templates/`, or the path of a file outside the package.
    template: str | Path
    context: Mapping[str, Any] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    parameters: Sequence[Parameter] = ()
    parts: Mapping[str, "Fragment | Sequence[Fragment]"] = field(default_factory=dict)
    #: Fragments with one key are written once, and a reformulation replaces a fragment by its key.
    key: Hashable = None
    #: What stands for `N` in it and its parts, if they have rows of their own.
    size: str = "N"

    def walk(self, seen: set[Hashable] | None = None) -> Iterator["Fragment"]:
        """Each distinct fragment of the tree, parts before the whole."""
        seen = set() if seen is None else seen
        identity = self if self.key is None else self.key
        if identity in seen:
            return
        seen.add(identity)
        for part in self.parts.values():
            for child in [part] if isinstance(part, Fragment) else part:
                yield from child.walk(seen)
        yield self

    def find(self, key: Hashable) -> "Fragment":
        return next(fragment for fragment in self.walk() if fragment.key == key)

    def substitute(self, key: Hashable, new: "Fragment") -> "Fragment":
        """This tree with `new` wherever a fragment has `key`."""
        if self.key == key:
            return replace(new, key=key)
        parts = {
            name: part.substitute(key, new)
            if isinstance(part, Fragment)
            else [child.substitute(key, new) for child in part]
            for name, part in self.parts.items()
        }
        return replace(self, parts=parts) if parts else self


@dataclass(frozen=True)
class Operand:
    """A quantity that a family's template reads as `p.<name>`."""

    name: str
    #: The Stan variable or number, on the scale of the link.
    stan: str
    link: str = "identity"
    #: It has one value a row.
    by_row: bool = False
