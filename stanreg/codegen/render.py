"""From a program's fragments to its text."""

import hashlib
from collections.abc import Hashable, Mapping
from typing import Any

from stanreg.codegen.environment import template
from stanreg.core.fragment import Fragment
from stanreg.model.program import Program

BLOCKS = (
    "functions",
    "data",
    "transformed_data",
    "parameters",
    "transformed_parameters",
    "model",
    "generated_quantities",
)


class Part:
    """A fragment as templates see it: its macros, with their output trimmed, and its context."""

    def __init__(self, module: Any, context: Mapping[str, Any]) -> None:
        self._module, self._context = module, context

    def __getattr__(self, name: str) -> Any:
        if hasattr(self._module, name):
            found = getattr(self._module, name)
            return (lambda *args, **kwargs: _tidy(found(*args, **kwargs))) if callable(found) else found
        try:
            return self._context[name]
        except KeyError:
            raise AttributeError(name) from None

    def text(self, macro: str, *args: Any) -> str:
        """What a macro gives, or nothing if the template lacks it."""
        return getattr(self, macro)(*args) if hasattr(self._module, macro) else ""


def _tidy(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.strip().splitlines() if line.strip())


class Renderer:
    """Makes each fragment's `Part` once."""

    def __init__(
        self, generic: bool = False, generated: tuple[str, ...] = (), prior_only: bool = False
    ) -> None:
        self.shared = {"generic": generic, "generated": generated, "guarded": generic or prior_only}
        self._parts: dict[Hashable, Part] = {}

    def part(self, fragment: Fragment) -> Part:
        if fragment not in self._parts:
            parts = {
                name: self.part(part) if isinstance(part, Fragment) else [self.part(one) for one in part]
                for name, part in fragment.parts.items()
            }
            context = {**self.shared, **fragment.context, **parts}
            self._parts[fragment] = Part(template(fragment.template).make_module(context), context)
        return self._parts[fragment]


def checksum(content: bytes) -> int:
    """A number that Stan's output keeps exactly, even at six significant figures."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8]) % 1_000_000


def render(program: Program) -> str:
    """The Stan program."""
    build = program.build
    renderer = Renderer(build.generic, build.generated, build.prior_only)
    opening, closing = renderer.part(program.opening), renderer.part(program.closing)
    fragments = [renderer.part(fragment) for fragment in program.fragments]
    declarations = [renderer.part(fragment) for fragment in program.declarations]

    # Sizes come before the declarations that use them; priors and fixed values before the rest of their block.
    ordinary = [opening, *declarations, *fragments, closing]
    order = {"data": [fragments[0], opening, *fragments[1:], *declarations, closing]}
    blocks = {name: [part.text(name) for part in order.get(name, ordinary)] for name in BLOCKS}
    needed = dict.fromkeys(name for part in fragments for name in getattr(part, "needs", ()))
    blocks["functions"] = list(
        dict.fromkeys([*(_tidy(template(name).render()) for name in needed), *blocks["functions"]])
    )
    return template("program.stan.j2").render(
        blocks={name: list(filter(None, texts)) for name, texts in blocks.items()},
        formulas=program.model.formula.lines(),
        families=[repr(response.family) for response in program.model.responses],
        **renderer.shared,
    )
