"""A response with `mi()`: its missing values, or with `mi(sdy)` all its true values, are parameters."""

from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError, DataError, FamilyError, warn
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.families.additions import observation
from stanreg.families.base import Form
from stanreg.families.support import refuse_rows
from stanreg.families.values import Values
from stanreg.terms.base import Share
from stanreg.terms.latent_effects import given_measurement
from stanreg.terms.scope import Request

#: A value measured at its bound would have a unit of zero. It counts as this many of its errors away.
_LEAST_DISTANCE = 0.1


def _if_finite(ends: np.ndarray, side: str) -> np.ndarray | None:
    """The latent rows' bounds on one side, or None if all are infinite. Stan cannot mix the two."""
    finite = np.isfinite(ends)
    if finite.all():
        return ends
    if finite.any():
        raise FamilyError(f"With mi(), trunc() needs a finite {side} in all latent rows, or in none.")
    return None


class LatentResponse:
    """`response` is the `Response` that holds it. Arrays run over that response's own rows."""

    def __init__(self, response: Any, y: np.ndarray, prior_only: bool) -> None:
        self.response = response
        self.y = y
        self.prior_only = prior_only
        #: Which responses are missing.
        self.gaps = np.isnan(y)
        self.known = response.known(response.rows.frame)
        #: The standard errors of `mi(sdy)`.
        self.noise: np.ndarray | None = self.known.get("noise")
        #: The positions of the values that are parameters.
        self.unknown = np.flatnonzero(self.gaps | self.noisy)
        s = response.suffix
        #: The Stan vector of all true values.
        self.stan = f"Yl{s}" if len(self.unknown) else f"Y{s}"
        #: Some formula has it as a predictor.
        self.predicts = False
        #: Its own formula leads back to it.
        self.circular = False
        self._check()

        kind = "Yl" if self.noisy else "Ymi"
        stem = "_".join(filter(None, [kind, response.name]))
        # Without the likelihood, nothing gives these values a distribution.
        names = [] if prior_only else [f"{stem}[{row + 1}]" for row in self.unknown]
        self.true = Parameter(kind + s, "vector", (f"Nmi{s}",), (len(self.unknown),), names, derived=True)
        self.parameters = [self.true] if len(self.unknown) else []

    @property
    def noisy(self) -> bool:
        return self.noise is not None

    @property
    def normal(self) -> bool:
        """Whether the true values are normal given the predictors."""
        return self.response.family.form is Form.LINEAR_NORMAL and "trunc" not in self.response.additions

    @property
    def key(self) -> tuple[str, str]:
        return "mi", self.response.suffix

    def _check(self) -> None:
        additions = self.response.additions
        frame = self.response.rows.frame
        if self.noise is not None:
            needed = "mi() needs a positive standard error for each response that is not missing"
            refuse_rows(~self.gaps & ~(self.noise > 0), additions["mi"].series("sdy", frame), needed)
        if "cens" in additions:
            needed = "the response is missing or noisy there, so it cannot also be censored"
            censored = (self.known["cens"] != 0) & (self.gaps | self.noisy)
            refuse_rows(censored, additions["cens"].series("x", frame), needed)
        if "weights" in additions:
            weights = self.known["weights"][self.unknown]
            if (weights == 0).any():
                raise DataError("A weight of zero leaves a latent response without a model. Drop those rows.")
            if (weights != 1).any():
                warn(
                    "weights() raises the density of a latent response to a power, as in brms. That is not the "
                    "same as repeating its row, and it biases the spread. Repeat the rows, or drop the weights."
                )

    def bounds(self) -> list[np.ndarray | None]:
        """The lower and the upper ends of the unknown values' range; None where there is none."""
        support = self.response.family.support
        lower = np.maximum(self.known.get("lb", -np.inf), np.full(len(self.y), support.lower))
        upper = np.minimum(self.known.get("ub", np.inf), np.full(len(self.y), support.upper))
        return [_if_finite(lower[self.unknown], "lb"), _if_finite(upper[self.unknown], "ub")]

    def _coordinates(
        self, lower: np.ndarray | None, upper: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The origin and the unit in which Stan samples each unknown value.

        Without bounds they are a guess at the value and at its error. With one, they are that bound and the signed
        distance to the guess; with two, the lower bound and the width.
        """
        if lower is not None and upper is not None:
            return lower, upper - lower
        seen = self.y[~self.gaps]
        guess = np.where(self.gaps, np.median(seen), self.y)[self.unknown]
        error = np.full(len(self.y), seen.std() or 1.0)
        if self.noise is not None:
            error = np.where(self.gaps, error, np.minimum(error, self.noise))
        error = error[self.unknown]
        if lower is not None:
            return lower, np.maximum(np.abs(guess - lower), _LEAST_DISTANCE * error)
        if upper is not None:
            return upper, -np.maximum(np.abs(guess - upper), _LEAST_DISTANCE * error)
        return guess, error

    def fragment(self) -> Fragment:
        """What declares the unknown values, and joins them with the known ones."""
        lower, upper = self.bounds()
        if not len(self.unknown):
            return Fragment("root.stan.j2", key=self.key)
        s = self.response.suffix
        origin, unit = self._coordinates(lower, upper)
        data: dict[str, Any] = {f"Nmi{s}": len(self.unknown), f"origin{s}": origin, f"unit{s}": unit}
        if self.noise is None:
            data[f"Jmi{s}"] = self.unknown + 1
        else:
            seen = np.flatnonzero(~self.gaps)
            data |= {f"Nseen{s}": len(seen), f"Jseen{s}": seen + 1, f"noise{s}": self.noise[seen]}
        bound_count = sum(bound is not None for bound in (lower, upper))
        context = {"s": s, "noisy": self.noisy, "ends": bound_count}
        return Fragment("missing.stan.j2", context, data, self.parameters, key=self.key)

    def fitted(self, request: Request, positions: np.ndarray) -> Share:
        """The true values on the rows that it was fitted to. Row `k` of the request is its row `positions[k]`."""
        draws = request.draws
        if self.prior_only:
            simulated = self.on_new_rows(Request(self.response.rows, draws, seed=request.seed))
            return lambda rows: simulated(positions[rows])
        # Each row's place among the draws' variables, or -1 if its value is known.
        places = np.full(len(self.y), -1)
        places[self.unknown] = draws.locate(self.true.names)

        def share(rows: np.ndarray) -> np.ndarray:
            fitted_rows = positions[rows]
            values = np.repeat(self.y[fitted_rows, None], len(draws), axis=1)
            is_unknown = places[fitted_rows] >= 0
            values[is_unknown] = draws.at(places[fitted_rows[is_unknown]])
            return values

        return share

    def on_new_rows(self, request: Request) -> Share:
        """The true values, drawn from this response's own formula where they are missing or noisy."""
        response = self.response
        frame = request.rows.frame
        recorded = response.family.encode(response.observed(frame, restated=False), {})
        noise = np.zeros(len(frame))
        if self.noisy and not self.prior_only:
            noise = response.additions["mi"].known(frame)["noise"]
        is_missing = np.isnan(recorded)
        is_noisy = noise != 0
        is_unknown = is_missing | is_noisy
        if self.circular or not is_unknown.any():
            return lambda rows: np.where(is_noisy[rows], np.nan, recorded[rows])[:, None]
        if is_noisy.any() and not self.normal:
            raise ArgumentError(
                f"New noisy values of {response.syntax.text!r} can be corrected only under the gaussian family "
                "without truncation. Give true values, with a standard error of 0."
            )
        parameters = response.bind(request, response.known(frame, likelihood=False))

        def draw(row: int, p: Values) -> np.ndarray:
            # Every predictor and every chunk must see the same draws for a row.
            rng = request.generator(f"mi {response.suffix} {row}")
            if is_missing[row]:
                return observation.simulate(response.family, p, rng)[0]
            sd = observation.adjusted(p)["sigma"]
            z = rng.standard_normal(p.shape)
            return given_measurement(p["mu"], sd, recorded[row], noise[row], z)[0]

        def share(rows: np.ndarray) -> np.ndarray:
            p = parameters(rows)
            values = np.repeat(recorded[rows, None], p.shape[1], axis=1)
            lacks_predictors = p.incomplete()
            for place in np.flatnonzero(is_unknown[rows]):
                if lacks_predictors[place]:
                    values[place] = np.nan
                else:
                    values[place] = draw(rows[place], p.take(np.array([place])))
            return values

        return share
