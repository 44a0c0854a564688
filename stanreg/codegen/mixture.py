"""The plan of a mixture's likelihood, from the plan of each component. `families/mixture.stan.j2` prints it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from stanreg.codegen.densities import Declarations, Operands
from stanreg.codegen.environment import expr, number
from stanreg.codegen.likelihood import Planner, Pointwise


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


def _component(context: Mapping[str, Any], k: int) -> Component:
    mixture, template = context["mixture"], context["components"][k]
    keys, dpars = mixture.keys_of(k), {one.name: one for one in context["dpars"]}
    own = [replace(dpars[key], name=name) for name, key in keys.items() if key in dpars]
    predictors = zip(context["predicted"], context["predictors"], strict=True)
    planner = Planner(
        {
            **context,
            "s": template.s,
            "family": template,
            "dpars": [*own, *(one for one in context["added"] if one.name != "weights")],
            "predictors": [part for name, part in predictors if name in keys.values()],
        }
    )
    p, y = planner.at("")
    if mixture.unit:
        return Component(planner.declarations, p)
    # A bound that cuts a wider component may lie beyond the values of this one.
    support = mixture.components[k].support
    if planner.low and support.lower > mixture.support.lower:
        planner.low = (
            f"({planner.low} > {number(support.lower)} ? {planner.low} : {planner.density.open_ends[0]})"
        )
    if planner.high and support.upper < mixture.support.upper:
        planner.high = (
            f"({planner.high} < {number(support.upper)} ? {planner.high} : {planner.density.open_ends[1]})"
        )
    draw = planner.draw() if "y_rep" in context["generated"] else ""
    planned = Component(planner.declarations, p, draw=draw)
    numbers = expr(f"to_vector({y})", by_row=True) if support.integer else y
    if not planner.row.keys() & {"cens", "lb", "ub"} and (each := template.text("each", p, numbers)):
        return replace(planned, each=each, constant=template.text("each_constant", p, numbers))
    row = planner.pointwise()
    if mixture.truncated_whole:
        return replace(planned, row=replace(row, log_mass=""), log_mass=row.log_mass)
    return replace(planned, row=row)


def plan_components(context: Mapping[str, Any]) -> list[Component]:
    """From the context of a mixture's fragment, whose parts are rendered."""
    return [_component(context, k) for k in range(len(context["components"]))]
