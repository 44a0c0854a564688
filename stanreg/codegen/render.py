"""From a program's fragments to its text."""

import re
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stanreg.codegen.environment import template
from stanreg.codegen.likelihood import Planner
from stanreg.codegen.mixture import plan_components
from stanreg.core.checksum import checksum
from stanreg.core.fragment import Fragment
from stanreg.families.base import Family
from stanreg.families.mixture import Mixture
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
_STATED = re.compile(r"(?<=^  int program_id = )\d{1,6}(?=;)", re.MULTILINE)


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
            if fragment.template == Family.likelihood:
                context["plan"] = Planner(context).plan()
            elif fragment.template == Mixture.likelihood:
                context["plan"] = plan_components(context)
            self._parts[fragment] = Part(template(fragment.template).make_module(context), context)
        return self._parts[fragment]


def _resized(code: str, size: str | None) -> str:
    """Code for some of the rows, with their count in place of `N`. Comments stay as they are."""
    return re.sub(r"(//.*)|\bN\b", lambda found: found[1] or size, code) if size else code


def text_checksum(text: str) -> int:
    """The checksum of a program's code. Comments hold the labels, which count among the data."""
    return checksum(" ".join(re.sub(r"//.*", "", _STATED.sub("", text)).split()).encode())


def stated_checksum(text: str) -> int | None:
    """The checksum that a program gives for itself."""
    return int(found[0]) if (found := _STATED.search(text)) else None


def _renamed_columns(program: Program) -> Iterator[tuple[str, str]]:
    """CmdStan's name and the public name of each summarised value that no declaration's legend lists."""
    for parameter in program.public:
        if parameter.section.title and (parameter.derived or not parameter.dims):
            for index, name in zip(np.ndindex(*reversed(parameter.shape)), parameter.names, strict=True):
                column = ".".join([parameter.stan, *(str(k + 1) for k in reversed(index))])
                if name and name != column:
                    yield column, name


def _holds_user_code(program: Program) -> bool:
    """Whether any of the program's Stan code comes from outside the package.

    Custom families and priors get their functions from stanvars. Families and terms name their templates by path.
    """
    fragments = [*program.fragments, *program.declarations]
    return bool(program.model.stanvars) or any(isinstance(part.template, Path) for part in fragments)


def render(program: Program) -> str:
    """The Stan program."""
    build = program.build
    renderer = Renderer(build.generic, build.generated, build.prior_only)
    opening, closing = renderer.part(program.opening), renderer.part(program.closing)
    fragments = [renderer.part(fragment) for fragment in program.fragments]
    declarations = [renderer.part(fragment) for fragment in program.declarations]

    # Sizes come before the declarations that use them; priors and fixed values before the rest of their block.
    ordinary = [opening, *declarations, *fragments, closing]
    order = {"data": [*fragments, opening, *declarations, closing]}
    resized = [whole for whole in program.fragments if whole.size != "N"]
    sizes = {renderer.part(one): whole.size for whole in resized for one in whole.walk()}
    blocks = {
        name: [_resized(part.text(name), sizes.get(part)) for part in order.get(name, ordinary)]
        for name in BLOCKS
    }
    needed = dict.fromkeys(name for part in fragments for name in getattr(part, "needs", ()))
    library = (_tidy(template(name).render()) for name in needed)
    blocks["functions"] = list(dict.fromkeys([*library, *blocks["functions"]]))
    text = template("program.stan.j2").render(
        blocks={name: list(filter(None, texts)) for name, texts in blocks.items()},
        holds_user_code=_holds_user_code(program),
        formulas=program.model.formula.lines(),
        families=[repr(response.family) for response in program.model.responses],
        tuning=[piece.label for piece in program.reformulations if not piece.textbook],
        columns=[] if build.generic else list(_renamed_columns(program)),
        **renderer.shared,
    )
    return text if build.generic else _STATED.sub(str(text_checksum(text)), text)
