"""A response with `mi()`: its missing values, or with `mi(sdy)` all its true values, are parameters."""

from typing import Any

import numpy as np

from stanreg.core.errors import ArgumentError, DataError, FamilyError, warn
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Parameter
from stanreg.families.additions import observation
from stanreg.families.base import Form
from stanreg.families.support import refuse_rows
from stanreg.terms.base import Share
from stanreg.terms.latent_effects import given_measurement
from stanreg.terms.scope import Request


class LatentResponse:
    """`response` is the `Response` that holds it. Arrays run over that response's own rows."""

    def __init__(self, response: Any, y: np.ndarray, prior_only: bool) -> None:
        self.response, self.y, self.gaps = response, y, np.isnan(y)
        self.prior_only, s = prior_only, response.suffix
        self.known = response.known(response.rows.frame)
        self.noise: np.ndarray | None = self.known.get("noise")
        #: The positions of the values that are parameters.
        self.unknown = np.flatnonzero(self.gaps | self.noisy)
        #: The Stan vector of all true values.
        self.stan = f"Yl{s}" if len(self.unknown) else f"Y{s}"
        #: Some formula has it as a predictor; and its own formula leads back to it.
        self.predicts = self.circular = False
        self._check()
        kind = "Yl" if self.noisy else "Ymi"
        stem = "_".join(filter(None, [kind, response.name]))
        # Without the likelihood, nothing gives these values a distribution.
        names = [] if prior_only else [f"{stem}[{k + 1}]" for k in self.unknown]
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
        additions, frame = self.response.additions, self.response.rows.frame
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
        """The ends of the unknown values' range; None where there is none."""
        support, found = self.response.family.support, list[np.ndarray | None]()
        for side, own, tighter in (("lb", support.lower, np.maximum), ("ub", support.upper, np.minimum)):
            ends = tighter(self.known.get(side, np.full(len(self.y), own))[self.unknown], own)
            if np.isfinite(ends).any() and not np.isfinite(ends).all():
                raise FamilyError(f"With mi(), trunc() needs a finite {side} in all latent rows, or in none.")
            found.append(ends if np.isfinite(ends).all() else None)
        return found

    def fragment(self) -> Fragment:
        s, (lower, upper) = self.response.suffix, self.bounds()
        if not len(self.unknown):
            return Fragment("root.stan.j2", key=self.key)
        seen = self.y[~self.gaps]
        origin, unit = np.where(self.gaps, np.median(seen), self.y), np.full(len(self.y), seen.std() or 1.0)
        if self.noise is not None:
            unit = np.where(self.gaps, unit, np.minimum(unit, self.noise))
        origin, unit = origin[self.unknown], unit[self.unknown]
        if lower is not None and upper is not None:
            origin, unit = lower, upper - lower
        elif (end := upper if lower is None else lower) is not None:
            origin, unit = end, np.maximum(np.abs(origin - end), 0.1 * unit) * (1 if upper is None else -1)
        data: dict[str, Any] = {f"Nmi{s}": len(self.unknown), f"origin{s}": origin, f"unit{s}": unit}
        if self.noise is None:
            data[f"Jmi{s}"] = self.unknown + 1
        else:
            rows = np.flatnonzero(~self.gaps)
            data |= {f"Nseen{s}": len(rows), f"Jseen{s}": rows + 1, f"noise{s}": self.noise[rows]}
        context = {"s": s, "noisy": self.noisy, "ends": (lower is not None) + (upper is not None)}
        return Fragment("missing.stan.j2", context, data, self.parameters, key=self.key)

    def fitted(self, request: Request, positions: np.ndarray) -> Share:
        """The true values on the rows that it was fitted to. Row `k` of the request is its row `positions[k]`."""
        draws, places = request.draws, np.full(len(self.y), -1)
        if self.prior_only:
            own = self.on_new_rows(Request(self.response.rows, draws, seed=request.seed))
            return lambda rows: own(positions[rows])
        places[self.unknown] = draws.locate(self.true.names)

        def share(rows: np.ndarray) -> np.ndarray:
            at = positions[rows]
            values, latent = np.repeat(self.y[at, None], len(draws), axis=1), places[at] >= 0
            values[latent] = draws.at(places[at[latent]])
            return values

        return share

    def on_new_rows(self, request: Request) -> Share:
        """The true values, drawn from this response's own formula where they are missing or noisy."""
        response, frame = self.response, request.rows.frame
        recorded = response.family.encode(response.observed(frame, restated=False), {})
        gaps, noise = np.isnan(recorded), np.zeros(len(frame))
        if self.noisy and not self.prior_only:
            noise = response.additions["mi"].known(frame)["noise"]
        if self.circular or not (gaps | (noise != 0)).any():
            return lambda rows: np.where(noise[rows] == 0, recorded[rows], np.nan)[:, None]
        if (noise != 0).any() and not self.normal:
            raise ArgumentError(
                f"New noisy values of {response.syntax.text!r} can be corrected only under the gaussian family "
                "without truncation. Give true values, with a standard error of 0."
            )
        parameters = response.bind(request, response.known(frame, likelihood=False))

        def share(rows: np.ndarray) -> np.ndarray:
            p = parameters(rows)
            values = np.repeat(recorded[rows, None], p.shape[1], axis=1)
            usable = ~p.incomplete()
            # Every predictor and every chunk must see the same draws for a row.
            for at in np.flatnonzero((gaps | (noise != 0))[rows]):
                row, rng = rows[at], request.generator(f"mi {response.suffix} {rows[at]}")
                own = p.take(np.array([at]))
                if not usable[at]:
                    values[at] = np.nan
                elif gaps[row]:
                    values[at] = observation.simulate(response.family, own, rng)[0]
                else:
                    sd, z = observation.adjusted(own)["sigma"], rng.standard_normal(own.shape)
                    values[at] = given_measurement(own["mu"], sd, recorded[row], noise[row], z)[0]
            return values

        return share
