"""The plan of a mixture's likelihood, from the plan of each component. `families/mixture.stan.j2` prints it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from stanreg.codegen.densities import Declarations, Operands
from stanreg.codegen.environment import expr, number
from stanreg.codegen.likelihood import Planner, Pointwise
from stanreg.families.support import Support


@dataclass(frozen=True)
class Component:
    declarations: Declarations
    #: Its operands on all rows.
    p: Operands
    #: The log densities of all rows as one vector, and the part of them that depends on the data alone.
    each: str = ""
    constant: str = ""
    #: Where there is no such vector: one row's log likelihood.
    row: Pointwise | None = None
    draw: str = ""
    #: If the mixture is truncated as a whole: the log of row `n`'s chance of lying within its bounds.
    log_mass: str = ""


def _planner(context: Mapping[str, Any], k: int) -> Planner:
    """The planner of component `k`, which sees its parameters under its own family's names: `mu`, not `mu2`."""
    template = context["components"][k]
    names_in_mixture = context["mixture"].keys_of(k)
    by_name = {dpar.name: dpar for dpar in context["dpars"]}
    dpars = [replace(by_name[key], name=name) for name, key in names_in_mixture.items() if key in by_name]
    # A weight applies to the mixture's density, not to each component's.
    dpars += [operand for operand in context["added"] if operand.name != "weights"]
    predictors = [
        predictor
        for name, predictor in zip(context["predicted"], context["predictors"], strict=True)
        if name in names_in_mixture.values()
    ]
    return Planner({**context, "s": template.s, "family": template, "dpars": dpars, "predictors": predictors})


def _open_idle_bounds(planner: Planner, mixture: Support) -> None:
    """Let a bound that cuts a wider component count as none where it lies beyond the values of this one."""
    support = planner.density.support
    no_lower, no_upper = planner.density.open_ends
    if planner.low and support.lower > mixture.lower:
        planner.low = f"({planner.low} > {number(support.lower)} ? {planner.low} : {no_lower})"
    if planner.high and support.upper < mixture.upper:
        planner.high = f"({planner.high} < {number(support.upper)} ? {planner.high} : {no_upper})"


def _component(context: Mapping[str, Any], k: int) -> Component:
    mixture = context["mixture"]
    planner = _planner(context, k)
    p, y = planner.at("")
    component = Component(planner.declarations, p)
    if mixture.unit:  # The template of a choice model writes its own densities.
        return component
    _open_idle_bounds(planner, mixture.support)
    if "y_rep" in context["generated"]:
        component = replace(component, draw=planner.draw())

    if planner.density.support.integer:
        y = expr(f"to_vector({y})", by_row=True)
    template = context["components"][k]
    needs_tails = planner.row.keys() & {"cens", "lb", "ub"}
    if not needs_tails and (each := template.text("each", p, y)):
        return replace(component, each=each, constant=template.text("each_constant", p, y))
    row = planner.pointwise()
    if mixture.truncated_whole:
        return replace(component, row=replace(row, log_mass=""), log_mass=row.log_mass)
    return replace(component, row=row)


def plan_components(context: Mapping[str, Any]) -> list[Component]:
    """Each component's plan, from the context of a mixture's fragment, whose parts are rendered."""
    return [_component(context, k) for k in range(len(context["components"]))]
