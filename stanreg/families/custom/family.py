"""`custom_family`, and the family that it makes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from stanreg.core.arguments import entry_point
from stanreg.core.errors import FamilyError, LimitError, choose
from stanreg.families.base import Family, Known
from stanreg.families.categories import Categories
from stanreg.families.custom.arguments import as_list, bound, check_names, for_each, read_dpar, read_var
from stanreg.families.custom.user_code import INTEGERS
from stanreg.families.support import REALS
from stanreg.families.values import Values

#: The most trials in a row whose outcomes are summed one by one.
MAX_TRIALS = 1000
_BLOCK_CELLS = 2_000_000
_ROW_ADDITIONS = frozenset({"trials", "vint", "vreal"})


class Custom(Family, listed=False):
    """Make it with `custom_family`. What no callable supplies comes from the user's Stan functions."""

    name = "custom"
    template = "families/custom.stan.j2"
    runs_user_code = True

    def __init__(self, options: dict[str, Any], callables: dict[str, Callable[..., Any]]) -> None:
        self.options, self.callables = options, callables
        self.name, self.loop = options["name"], options["loop"]
        stated = zip(*(options[key] for key in ("dpars", "links", "lb", "ub")), strict=True)
        dpars = [read_dpar(name, link, lb, ub, bool(options["specials"])) for name, link, lb, ub in stated]
        self.dpars = tuple(sorted(dpars, key=lambda dpar: dpar.name != "mu"))
        self.vars = [read_var(text, self.loop) for text in options["vars"]]
        self.support = INTEGERS if options["type"] == "int" else REALS
        self.density = "lpmf" if self.support.integer else "lpdf"
        self.additions = _ROW_ADDITIONS
        if self.loop:
            self.additions |= {"weights"} if options["specials"] else {"weights", "cens", "trunc"}

    def __repr__(self) -> str:
        return f"custom_family({self.name!r})"

    def learn(self, response: pd.DataFrame, known: Known) -> Self:
        for var in self.vars:
            if var.added and var.name not in known:
                raise FamilyError(
                    f"The {self.name} family reads {var.name}, which the formula does not give. "
                    f"Add it to the response, as in 'y | {var.name.rstrip('0123456789')}(a) ~ x'."
                )
        return super().learn(response, known)

    def log_density(self, y: np.ndarray, p: Values) -> np.ndarray:
        return self._log_density(p, np.arange(len(y)), self.stan_response(y[:, 0]))

    def log_cdf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return p.code.call("lcdf", p, np.arange(len(y)), self.stan_response(y[:, 0]))

    def log_sf(self, y: np.ndarray, p: Values) -> np.ndarray:
        return p.code.call("lccdf", p, np.arange(len(y)), self.stan_response(y[:, 0]))

    def log_excess(self, y: np.ndarray, p: Values) -> np.ndarray:
        raise FamilyError(
            f"stanreg cannot find the mean of {self.name} under trunc(). Use predict(), or fitted(dpar='mu')."
        )

    def mean(self, p: Values) -> np.ndarray:
        if "posterior_epred" in self.callables:
            return self._python("posterior_epred", p)
        self._require_finite(p, "an expected value", "posterior_epred=")
        blocks = self._trial_masses(p)
        return np.concatenate([np.add.reduceat(y[:, None] * mass, first) for y, mass, first in blocks])

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        drawn = self._own_sample(p, rng)
        if drawn is not None:
            return drawn
        self._require_finite(p, "new responses", f"a Stan function {self.name}_rng, or posterior_predict=")
        rows = (row for _, mass, first in self._trial_masses(p) for row in np.split(mass, first[1:]))
        return np.array(
            [(row[:-1].cumsum(axis=0) <= rng.random(p.shape[1])).sum(axis=0) for row in rows], float
        )

    def _own_sample(self, p: Values, rng: np.random.Generator) -> np.ndarray | None:
        if "posterior_predict" in self.callables:
            return self._python("posterior_predict", p, after=[rng])
        if f"{self.name}_rng" not in p.code.functions:
            return None
        rows = np.arange(p.shape[0])
        return p.code.call("rng", p, rows, self.stan_response(0 * rows), int(rng.integers(2**31 - 1)))

    def _log_density(self, p: Values, at: np.ndarray, y: np.ndarray) -> np.ndarray:
        if "log_lik" in self.callables:
            return self._python("log_lik", p.take(at), before=[y])
        return p.code.call(self.density, p, at, y)

    def _python(
        self,
        role: str,
        p: Values,
        before: Sequence[Any] = (),
        after: Sequence[Any] = (),
        lead: Sequence[int] = (),
    ) -> np.ndarray:
        """A callable's answer. It works on draws x rows, as the fit's own arrays are."""
        given = {dpar.name: np.broadcast_to(p[dpar.name], p.shape).T for dpar in self.dpars}
        for name in filter(p.__contains__, ["trials", *(var.name for var in self.vars if var.added)]):
            given[name] = p[name][:, 0].astype(float if name.startswith(("vreal", "weights")) else int)
        result = np.asarray(self.callables[role](*before, {**p.code.named(p), **given}, *after))
        shape = (*p.shape[::-1], *lead)
        if result.shape != shape or result.dtype.kind not in "biuf":
            raise FamilyError(
                f"The {role} of {self.name} must return numbers of shape {shape}, draws x rows"
                f"{' x categories' if lead else ''}; it returned {result.dtype} of shape {result.shape}."
            )
        return result.T.astype(float)

    def _require_finite(self, p: Values, wanted: str, mend: str) -> None:
        if not (self.support.integer and "trials" in p):
            raise FamilyError(
                f"The density of {self.name} gives {wanted} only for categories, or for counts with trials(). "
                f"Give custom_family {mend}; for a saved fit, give that family as load(path, family=)."
            )
        if p["trials"].max() > MAX_TRIALS:
            raise LimitError(
                f"The density of {self.name} gives {wanted} for at most {MAX_TRIALS:,} trials a row. "
                f"Give custom_family {mend}."
            )

    def _trial_masses(self, p: Values) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For some rows at a time: their outcomes end to end, the probabilities, and where each row starts."""
        counts = p["trials"][:, 0].astype(int) + 1
        cuts = np.flatnonzero(np.diff(counts.cumsum() * p.shape[1] // _BLOCK_CELLS)) + 1
        for rows in np.split(np.arange(len(counts)), cuts):
            first, at = counts[rows].cumsum() - counts[rows], np.repeat(np.arange(len(rows)), counts[rows])
            y = np.arange(len(at)) - first[at]
            mass = np.exp(self._log_density(p.take(rows), at, y))
            self._check_total(np.add.reduceat(mass, first), "0 to trials")
            yield y, mass, first

    def _check_total(self, totals: np.ndarray, outcomes: str) -> None:
        if (wrong := ~(np.abs(totals - 1) < 1e-6)).any():
            raise FamilyError(
                f"The probabilities that {self.name} gives to {outcomes} sum to {totals[wrong][0]:.6g}, not to 1. "
                "Correct its density, and keep its constants."
            )


class CustomCategories(Custom, Categories):
    """A custom family for labels, which its functions know by their numbers from 1."""

    def mean(self, p: Values) -> np.ndarray:
        count, rows = len(self.levels), p.shape[0]
        if "posterior_epred" in self.callables:
            shares = self._python("posterior_epred", p, lead=[count])
        else:
            y, at = np.divmod(np.arange(count * rows), rows)
            shares = np.exp(self._log_density(p, at, y + 1)).reshape(count, *p.shape)
        self._check_total(shares.sum(axis=0), f"the response's {count} categories")
        return shares

    def log_probabilities(self, p: Values) -> np.ndarray:
        return np.log(self.mean(p))

    def sample(self, p: Values, rng: np.random.Generator) -> np.ndarray:
        drawn = self._own_sample(p, rng)
        if drawn is None:
            return Categories.sample(self, p, rng)
        if not np.isin(drawn, np.arange(len(self.levels)) + 1).all():
            raise FamilyError(
                f"{self.name} must draw the numbers of categories, from 1 to {len(self.levels)}."
            )
        return drawn - 1


@entry_point
def custom_family(
    name: str,
    dpars: str | Sequence[str] = "mu",
    links: str | Sequence[str] = "identity",
    type: str = "real",
    vars: str | Sequence[str] | None = None,
    specials: str | Sequence[str] | None = None,
    lb: Any = None,
    ub: Any = None,
    log_lik: Callable[..., Any] | None = None,
    posterior_epred: Callable[..., Any] | None = None,
    posterior_predict: Callable[..., Any] | None = None,
    loop: bool = True,
) -> Custom:
    """A family whose density is a Stan function, given to the model in a `stanvar`.

    The callables are optional. In them, `p` maps each parameter to an array of draws x rows, and each of
    `vars` to its values.

    Args:
        name: The density is `name_lpdf(y | dpars..., vars...)`, or `name_lpmf` for integers.
        dpars: Its parameters, in the density's order. One is "mu".
        links: The link of each, or one for all.
        type: "real" or "int".
        vars: Further arguments, such as "n_cat" from a stanvar, or "vint1[n]" and "trials[n]" from additions.
        specials: "categorical" if the outcome ranges over the response's levels.
        lb: The lower bound of each parameter when it has no formula; None for none.
        ub: The upper bounds.
        log_lik: `f(y, p)` gives log densities, draws x rows.
        posterior_epred: `f(p)` gives means, draws x rows; or probabilities, draws x rows x categories.
        posterior_predict: `f(p, rng)` gives new responses, draws x rows.
        loop: False if the density takes all rows at once.

    Returns:
        A family for `brm` or `Model`.

    Examples:
        >>> import stanreg
        >>> code = "real peak_lpdf(real y, real mu, real s) { return gumbel_lpdf(y | mu, s); }"
        >>> peak = stanreg.custom_family("peak", ["mu", "s"], ["identity", "log"], lb=[None, 0])
        >>> own = stanreg.stanvar(scode=code, block="functions")
        >>> "peak_lpdf" in stanreg.stancode("y ~ 1", {"y": [2.1, 3.4, 7.2]}, peak, stanvars=own)
        True
    """
    names, marks = as_list(dpars), as_list(specials)
    check_names(name, names)
    choose("type", type, ("real", "int"))
    choose("loop", loop, (True, False))
    for mark in marks:
        choose("special", mark, ["categorical"])
    if marks and type != "int":
        raise FamilyError("A family with specials='categorical' needs type='int'.")
    given = {"log_lik": log_lik, "posterior_epred": posterior_epred, "posterior_predict": posterior_predict}
    callables = {role: function for role, function in given.items() if function is not None}
    for role, function in callables.items():
        if not callable(function):
            raise FamilyError(f"{role} must be a Python function, not {function!r}.")
    options = {
        "name": name,
        "dpars": names,
        "links": for_each("links", links, names),
        "type": type,
        "vars": [str(var) for var in as_list(vars)],
        "specials": marks,
        "lb": [bound(value) for value in for_each("lb", lb, names)],
        "ub": [bound(value) for value in for_each("ub", ub, names)],
        "loop": bool(loop),
    }
    return (CustomCategories if marks else Custom)(options, callables)
