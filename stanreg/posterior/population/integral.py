"""The mean of any quantity over the effects of a new group, within each draw."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from stanreg.core.draws import Draws
from stanreg.core.indexes import evenly_spaced
from stanreg.families.pools import Pools
from stanreg.families.values import NLPAR, Values
from stanreg.posterior.population import rules
from stanreg.posterior.population.closed_forms import Outcome, closed_form, unchanged
from stanreg.posterior.population.loadings import Loadings, Scale, Target, bind_loadings, covariance, scaled
from stanreg.posterior.population.reduction import Roots, reduced
from stanreg.posterior.population.shifts import Shifts
from stanreg.posterior.prediction import Chunk, Prediction
from stanreg.posterior.quantities import Quantity
from stanreg.terms.base import Term

#: The values that quadrature may compute for one quantity, about a second's work, if its least rule takes no more.
WORK = 60_000_000
#: The nodes that a row gets at most, and at least when it is reported alone.
MOST_NODES = 8192
LEAST_NODES = 128
#: The nodes that the rows of an average get at least: all together, and each.
LEAST_NODES_OF_AVERAGE = 4096
LEAST_SHARED_NODES = 2
#: The rule is chosen on so many rows, and on so many ordinary draws and as many with the widest effects.
_TRIAL_ROWS = 64
_TRIAL_DRAWS = 8
#: The nodes for the scale of effects that follow Student's t, if there is one scale, or two; and for more.
_SCALE_NODES = (15, 8)
_MOST_SCALE_NODES = 128
#: Quadrature passes over a chunk many times, so a smaller one, which stays in the cache, is quicker.
_CHUNK_DIVISOR = 4


@dataclass(frozen=True)
class Quadrature:
    """A rule, and for each response the predictors that it varies: those on which the quantity depends."""

    rule: rules.Rule | rules.SharedRule
    targets: Sequence[Sequence[Target]]


@dataclass
class Population:
    """The terms to integrate. Quantities that share this record share a rule, so that their difference is smooth."""

    terms: Sequence[Term]
    outcome: Outcome
    #: The rows in the smallest average that will be taken; 1 if rows are reported alone.
    averaged: float = 1
    #: The number of the average that each row belongs to.
    averages: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    quadrature: Quadrature | None = field(default=None, init=False)


def _offsets(roots: Roots, point: np.ndarray) -> dict[Target, np.ndarray]:
    return {target: sum(map(np.multiply, root, point), np.zeros((1, 1))) for target, root in roots.items()}


def scale_nodes(scales: Sequence[Scale], draws: Draws) -> Iterator[tuple[float, dict[Scale, np.ndarray]]]:
    """Weights, with a value in each draw for each scale of Student's t, through the chi-squared's quantiles."""
    rule = None
    if len(scales) <= len(_SCALE_NODES):
        rule = rules.product_rule([_SCALE_NODES[len(scales) - 1]] * len(scales), 0, MOST_NODES)
    rule = rule or rules.sobol_rule(_MOST_SCALE_NODES, len(scales))
    dfs = [draws[scale.tails.df.names[0]] for scale in scales]
    for weight, node in zip(rule.weights, special.ndtr(rule.nodes), strict=True):
        values = [np.sqrt(df / special.chdtri(df, share)) for df, share in zip(dfs, node, strict=True)]
        yield weight, dict(zip(scales, values, strict=True))


class Integrand:
    """A quantity as a function of standard normal variables.

    Each value belongs to one response, so the responses can all use the same variables.
    """

    def __init__(self, quantity: Quantity, population: Population) -> None:
        self.quantity = quantity
        self.prediction = prediction = quantity.prediction
        responses = prediction.responses
        self.loadings = [bind_loadings(prediction, response, population.terms) for response in responses]
        self.shifts = [Shifts(response, prediction.request) for response in responses]
        #: Each response's loadings on the first row, whose keys are those of all rows.
        self.layout = self.loadings_on(np.arange(1))
        self.forms = [
            closed_form(response, population.outcome, loadings)
            for response, loadings in zip(responses, self.layout, strict=True)
        ]
        self.normals = list(
            dict.fromkeys(
                normal for loadings in self.layout for sizes in loadings.values() for normal in sizes
            )
        )
        self.scales = list(dict.fromkeys(normal.scale for normal in self.normals if normal.scale))
        self.offered = int(Pools(prediction.cases[np.isfinite(prediction.cases)]).sizes.max(initial=1))

    def loadings_on(self, rows: np.ndarray) -> list[Loadings]:
        return [bind(rows) for bind in self.loadings]

    def roots(
        self, rows: np.ndarray, loadings: Sequence[Loadings], targets: Sequence[Sequence[Target]]
    ) -> list[Roots]:
        """Each response's roots for some of its targets."""
        situations = Pools(self.prediction.cases[rows]) if self.prediction.model.unit else None
        return [
            reduced({target: every[target] for target in chosen}, situations, self.offered)
            for every, chosen in zip(loadings, targets, strict=True)
        ]

    def on_chunk(
        self, chunk: Chunk, loadings: Sequence[Loadings]
    ) -> Callable[[Sequence[Mapping[Target, np.ndarray]]], np.ndarray]:
        """The quantity as a function of each response's offsets. A response with a closed form has none."""
        shifted = []
        for form, shifts, p, sizes in zip(self.forms, self.shifts, chunk.ps, loadings, strict=True):
            restated: Values = form(p, sizes) if form else p
            shifted.append(shifts.on_rows(restated, chunk.rows))

        def value(offsets: Sequence[Mapping[Target, np.ndarray]]) -> np.ndarray:
            ps = [shift(offset) for shift, offset in zip(shifted, offsets, strict=True)]
            return self.quantity.compute(replace(chunk, ps=ps))

        return value


def _trial_rows(prediction: Prediction) -> np.ndarray:
    """The rows of some cases, spread over the frame and at the ends of its numeric columns."""
    known = np.flatnonzero(np.isfinite(prediction.cases))
    numbers = prediction.frame.iloc[known].select_dtypes("number").to_numpy(float, na_value=np.nan)
    order = np.argsort(numbers, axis=0)
    positions = np.concatenate([evenly_spaced(len(known), _TRIAL_ROWS), *order[:1], *order[-1:]])
    return np.flatnonzero(np.isin(prediction.cases, prediction.cases[known[positions]]))


def _trial_draws(integrand: Integrand, rows: np.ndarray) -> np.ndarray:
    """Some ordinary draws, and those in which the effects are widest."""
    count = len(integrand.prediction.draws)
    chosen = [evenly_spaced(count, _TRIAL_DRAWS)]
    for loadings in integrand.loadings_on(rows[:_TRIAL_DRAWS]):
        for sizes in loadings.values():
            variances = np.nansum(covariance(sizes, sizes), axis=0)
            chosen.append(np.argsort(variances)[-1:])
    return np.unique(np.concatenate(chosen))


def telling_draws(quantity: Quantity, population: Population) -> np.ndarray:
    """The positions of a few draws on which an approximation of the quantity's mean can be tried."""
    return _trial_draws(Integrand(quantity, population), _trial_rows(quantity.prediction))


def _allowed_nodes(values: float, averaged: float) -> int:
    """The nodes for each row of a quantity that has so many values in all."""
    least = np.clip(LEAST_NODES_OF_AVERAGE / averaged, LEAST_SHARED_NODES, LEAST_NODES)
    return int(np.clip(WORK / values, least, MOST_NODES))


def _ranks(quantity: Quantity, population: Population) -> np.ndarray:
    """Each case's place when they are ordered by their average, and within that by their value in one draw."""
    prediction = quantity.prediction.with_draws(np.arange(1))
    rows = np.flatnonzero(np.isfinite(prediction.cases))
    cases, first = np.unique(prediction.cases[rows].astype(int), return_index=True)
    chunk = Chunk(rows, [bind(rows) for bind in prediction.binders()], [], np.random.default_rng(0))
    integrand = Integrand(replace(quantity, prediction=prediction), population)
    values = integrand.on_chunk(chunk, integrand.loadings_on(rows))([{} for _ in chunk.ps])
    values = np.broadcast_to(values, (*values.shape[:-2], len(rows), 1)).reshape(-1, len(rows))
    order = np.lexsort((values[len(values) // 2, first], population.averages[rows[first]]))
    ranks = np.zeros(cases[-1] + 1, int)
    ranks[cases[order]] = np.arange(len(cases))
    return ranks


def _choose_quadrature(whole: Integrand, population: Population) -> Quadrature:
    """The predictors that matter, and a rule for them, found by trial on a few rows and draws."""
    if all(whole.forms):
        return Quadrature(rules.Rule(np.zeros((1, 0)), np.ones(1)), [[] for _ in whole.forms])
    rows = _trial_rows(whole.prediction)
    prediction = whole.prediction.with_draws(_trial_draws(whole, rows))
    trial = Integrand(replace(whole.quantity, prediction=prediction), population)
    chunk = Chunk(rows, [bind(rows) for bind in prediction.binders()], [], np.random.default_rng(0))
    # A t's scale is seldom above this.
    loadings = [
        scaled(every, dict.fromkeys(trial.scales, np.array(2.0))) for every in trial.loadings_on(rows)
    ]
    value = trial.on_chunk(chunk, loadings)
    # Off centre, so that a factor of zero does not hide what it multiplies.
    aside = [
        {} if form else {target: np.sqrt(covariance(sizes, sizes)) for target, sizes in every.items()}
        for form, every in zip(trial.forms, loadings, strict=True)
    ]
    usual = value(aside)

    def matters(response: int, target: Target) -> bool:
        moved = [
            *aside[:response],
            aside[response] | {target: -aside[response][target]},
            *aside[response + 1 :],
        ]
        return bool(prediction.model.unit) or not np.array_equal(value(moved), usual, equal_nan=True)

    targets = [[target for target in every if matters(k, target)] for k, every in enumerate(aside)]
    roots = trial.roots(rows, loadings, targets)
    variables = max((len(root) for every in roots for root in every.values()), default=0)
    width = usual.size / (len(rows) * len(prediction.draws))
    values = max(width, 1) * len(prediction.frame) * len(whole.prediction.draws)
    most = _allowed_nodes(values, population.averaged)
    rule = rules.adapted_rule(
        lambda point: value([_offsets(every, point) for every in roots]), variables, most
    )
    if rule:
        return Quadrature(rule, targets)
    if population.averaged > 1:
        ranks = _ranks(whole.quantity, population)
        return Quadrature(rules.shared_rule(most, variables, ranks), targets)
    return Quadrature(rules.sobol_rule(most, variables), targets)


def integrated(quantity: Quantity, population: Population) -> Quantity:
    """The quantity's mean over the population. Its own prediction must leave out the terms' effects."""
    if not population.terms or not np.isfinite(quantity.prediction.cases).any():
        return quantity
    plain = quantity
    if nlpar := population.outcome.nlpar:
        stack = np.stack if quantity.axis is not None else np.concatenate
        quantity = replace(
            quantity,
            compute=lambda chunk: stack([np.broadcast_to(p[nlpar + NLPAR], p.shape) for p in chunk.ps]),
        )
    with np.errstate(all="ignore"):
        integrand = Integrand(quantity, population)
        if all(form is unchanged for form in integrand.forms):
            return plain
        quadrature = population.quadrature = population.quadrature or _choose_quadrature(
            integrand, population
        )
    prediction = quantity.prediction
    weighted_scales = list(scale_nodes(integrand.scales, prediction.draws))

    def compute(chunk: Chunk) -> np.ndarray:
        unscaled = integrand.loadings_on(chunk.rows)
        cases = np.nan_to_num(prediction.cases[chunk.rows]).astype(int)
        total = np.zeros((1, 1))
        for scale_weight, scales in weighted_scales:
            loadings = [scaled(every, scales) for every in unscaled]
            value = integrand.on_chunk(chunk, loadings)
            roots = integrand.roots(chunk.rows, loadings, quadrature.targets)
            for weight, point in quadrature.rule.on_cases(cases):
                total = total + scale_weight * weight * value([_offsets(every, point) for every in roots])
        return total

    divisor = max(_CHUNK_DIVISOR, len(integrand.normals))
    return replace(quantity, prediction=prediction.with_smaller_chunks(divisor), compute=compute)


def in_new_groups(simulation: Quantity, terms: Sequence[Term]) -> Quantity:
    """Simulated responses of a new group in each draw. Their own prediction must leave out the terms' effects."""
    if not terms:
        return simulation
    integrand = Integrand(simulation, Population(terms, Outcome(bounded=True)))
    draws = simulation.prediction.draws
    rng = simulation.prediction.request.generator("the population of groups")
    normals = {normal: rng.standard_normal(len(draws)) for normal in integrand.normals}
    scales = {scale: scale.tails.sample(draws, rng) for scale in integrand.scales}

    def compute(chunk: Chunk) -> np.ndarray:
        loadings = [scaled(every, scales) for every in integrand.loadings_on(chunk.rows)]
        offsets = [
            {target: covariance(sizes, normals) for target, sizes in every.items()} for every in loadings
        ]
        return integrand.on_chunk(chunk, loadings)(offsets)

    return replace(simulation, compute=compute)
