"""From a program's fragments to its text."""

import re
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stanreg.codegen.densities import Declarations, density_of
from stanreg.codegen.environment import template
from stanreg.codegen.likelihood import Planner
from stanreg.codegen.mixture import plan_components
from stanreg.core.checksum import checksum
from stanreg.core.fragment import Fragment
from stanreg.families.base import Family
from stanreg.families.mixture import Mixture
from stanreg.model.program import Program
from stanreg.model.reformulations import split_tallies

BLOCKS = (
    "functions",
    "data",
    "transformed_data",
    "parameters",
    "transformed_parameters",
    "model",
    "generated_quantities",
)
#: The number in the line where a program gives its own checksum.
_STATED = re.compile(r"(?<=^  int program_id = )\d{1,6}(?=;)", re.MULTILINE)


class Part:
    """A fragment as templates see it: its macros, with their output trimmed, and its context."""

    def __init__(self, module: Any, context: Mapping[str, Any]) -> None:
        self._module = module
        self._context = context

    def __getattr__(self, name: str) -> Any:
        if hasattr(self._module, name):
            exported = getattr(self._module, name)
            if callable(exported):
                return lambda *args, **kwargs: _tidy(exported(*args, **kwargs))
            return exported
        try:
            return self._context[name]
        except KeyError:
            raise AttributeError(name) from None

    def text(self, macro: str, *args: Any) -> str:
        """What a macro gives, or nothing if the template lacks it."""
        return getattr(self, macro)(*args) if hasattr(self._module, macro) else ""


def _tidy(text: str) -> str:
    """The text without empty lines, and without spaces at the ends of lines."""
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
            self._parts[fragment] = self._made(fragment)
        return self._parts[fragment]

    def _made(self, fragment: Fragment) -> Part:
        context: dict[str, Any] = {**self.shared, **fragment.context}
        for name, inner in fragment.parts.items():
            if isinstance(inner, Fragment):
                context[name] = self.part(inner)
            else:
                context[name] = [self.part(member) for member in inner]
        if fragment.template == Family.likelihood:
            context["plan"] = Planner(context).plan()
        elif fragment.template == Mixture.likelihood:
            context["plan"] = plan_components(context)
        elif fragment.template == split_tallies.TEMPLATE and "family" in context:
            context["density"] = density_of(context["family"], Declarations(suffix="", integers=()))
        return Part(template(fragment.template).make_module(context), context)


def _resized(code: str, size: str | None) -> str:
    """Code for some of the rows, with their count in place of `N`. Comments stay as they are."""
    if not size:
        return code
    return re.sub(r"(?P<comment>//.*)|\bN\b", lambda match: match["comment"] or size, code)


def text_checksum(text: str) -> int:
    """The checksum of a program's code. Comments hold the labels, which count among the data."""
    code = re.sub(r"//.*", "", _STATED.sub("", text))
    single_spaced = " ".join(code.split())
    return checksum(single_spaced.encode())


def stated_checksum(text: str) -> int | None:
    """The checksum that a program gives for itself."""
    match = _STATED.search(text)
    return int(match[0]) if match else None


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


def _blocks(program: Program, renderer: Renderer) -> dict[str, list[str]]:
    """For each of Stan's blocks, the texts that the fragments give it."""
    opening = renderer.part(program.opening)
    closing = renderer.part(program.closing)
    fragments = [renderer.part(fragment) for fragment in program.fragments]
    declarations = [renderer.part(fragment) for fragment in program.declarations]
    # What stands for N in the parts of a response that has rows of its own.
    sizes = {}
    for fragment in program.fragments:
        if fragment.size != "N":
            for inner in fragment.walk():
                sizes[renderer.part(inner)] = fragment.size

    blocks = {}
    for name in BLOCKS:
        # Sizes come before the declarations that use them; priors and fixed values before the rest of their block.
        if name == "data":
            parts = [*fragments, opening, *declarations, closing]
        else:
            parts = [opening, *declarations, *fragments, closing]
        texts = [_resized(part.text(name), sizes.get(part)) for part in parts]
        if name == "functions":
            needed = dict.fromkeys(path for part in fragments for path in getattr(part, "needs", ()))
            library = [_tidy(template(path).render()) for path in needed]
            texts = list(dict.fromkeys([*library, *texts]))
        blocks[name] = [text for text in texts if text]
    return blocks


def render(program: Program) -> str:
    """The Stan program."""
    build = program.build
    renderer = Renderer(build.generic, build.generated, build.prior_only)
    text = template("program.stan.j2").render(
        blocks=_blocks(program, renderer),
        holds_user_code=_holds_user_code(program),
        formulas=program.model.formula.lines(),
        families=[repr(response.family) for response in program.model.responses],
        tuning=[piece.label for piece in program.reformulations if not piece.textbook],
        columns=[] if build.generic else list(_renamed_columns(program)),
        **renderer.shared,
    )
    if build.generic:
        return text
    return _STATED.sub(str(text_checksum(text)), text)
