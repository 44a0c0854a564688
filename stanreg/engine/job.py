"""What the engine is asked to do, and what it hands back."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np

from stanreg.core.arguments import whole_number
from stanreg.core.errors import ArgumentError, choose
from stanreg.engine.labels import Labels
from stanreg.engine.modes import Search, Start

ALGORITHMS = ("sampling", "laplace", "pathfinder", "meanfield", "fullrank")
BACKENDS = ("cmdstanpy", "stanli")
LARGEST_INT = 2**31 - 1
#: In a pooled fit, the mode of a chain from another data set than the one whose modes are recorded.
NO_MODE = -1


def default_backend() -> str:
    """The backend of a call that names none: that in `STANREG_BACKEND`, or else CmdStan."""
    name = os.environ.get("STANREG_BACKEND") or "cmdstanpy"
    choose("STANREG_BACKEND", name, BACKENDS)
    return name


class Conflict(Protocol):
    """How far the priors disagree with a likelihood that has one peak."""

    @property
    def start(self) -> Start:
        """A climb from here, under its own data, ends at that peak."""

    def deepest_valley(self, values: Mapping[str, np.ndarray]) -> float:
        """From the parameters at the peak, the most by which the log posterior can dip between two points."""


class Retuning(Protocol):
    """For a program whose data set its coordinates: better ones, from draws of the posterior."""

    def data_from(self, draws: Mapping[str, np.ndarray]) -> Mapping[str, Any] | None:
        """Data that replace some of the job's, if the draws give any. Each kept variable has draws first."""


@dataclass(frozen=True)
class Job:
    """A Stan program with its data, and what is known of its posterior."""

    code: str
    data: Mapping[str, Any]
    #: The variables to return, and those by which a short warm-up is judged.
    keep: tuple[str, ...]
    watch: tuple[str, ...]
    #: Constrained starting values for some parameters.
    inits: Mapping[str, Any] = field(default_factory=dict)
    #: False where the joint mode says nothing about the posterior, as in most hierarchical models.
    has_mode: bool = True
    #: About the number of multiply-adds in one gradient.
    work: float = 0.0
    #: The modes, if the Laplace approximation has found them, and a way to improve on its coordinates.
    #: The fields below those then go unused.
    search: Search | None = None
    retuning: Retuning | None = None
    #: Why the posterior has one mode, if its form proves that; and what may prove it once the data are fitted.
    one_mode: str = ""
    conflict: Conflict | None = None
    #: The starts of the search, round by round. Without any, Stan's random ones serve.
    rounds: Sequence[Sequence[Start]] = ()
    #: Further starts for pilot chains, with the variance components small and large.
    extremes: Sequence[Start] = ()
    #: The parameters among the starts that are scales or shapes.
    scales: tuple[str, ...] = ()
    #: The classes of mixtures whose swaps give copies of a mode, not other modes.
    labels: Sequence[Labels] = ()
    #: Even a small mode gets a chain, since the draws are to weigh the modes and not to be pooled.
    every_mode: bool = False


@dataclass(frozen=True)
class Settings:
    """The user's options for a run, under brms's names. They are checked and reduced to plain values."""

    chains: int = 4
    iter: int = 2000
    warmup: int | None = None
    thin: int = 1
    cores: int | None = None
    threads: int | None = None
    init: Any = None
    control: Mapping[str, Any] | None = None
    seed: int | None = None
    algorithm: str = "sampling"
    backend: str = field(default_factory=default_backend)
    silent: bool = False

    def __post_init__(self) -> None:
        store = partial(object.__setattr__, self)
        for name in ("chains", "iter", "thin"):
            store(name, _whole(name, getattr(self, name), 1))
        for name, bounds in {"warmup": [0], "cores": [1], "threads": [1], "seed": [0, 2**32 - 1]}.items():
            if getattr(self, name) is not None:
                store(name, _whole(name, getattr(self, name), *bounds))
        if self.full_warmup >= self.iter:
            raise ArgumentError(
                f"warmup={self.warmup} leaves no draws: iter={self.iter} counts the warm-up too. "
                "Raise iter or lower warmup."
            )
        choose("algorithm", self.algorithm, ALGORITHMS)
        store("backend", default_backend() if self.backend is None else self.backend)
        choose("backend", self.backend, BACKENDS)
        if not isinstance(self.silent, Integral | np.bool_) or self.silent not in (0, 1, 2):
            raise ArgumentError(f"silent must be True or False, not {self.silent!r}.")
        store("silent", bool(self.silent))
        store("init", _checked_init(self.init, self.chains))
        store("control", _checked_control(self.control))
        if self.algorithm != "sampling" and self.backend == "stanli":
            raise ArgumentError(
                f"backend='stanli' has no algorithm={self.algorithm!r}. Use backend='cmdstanpy' for it."
            )
        if self.algorithm != "sampling" and self.control:
            raise ArgumentError(
                f"control tunes the sampler, which algorithm={self.algorithm!r} does not run. Leave it out."
            )

    @property
    def full_warmup(self) -> int:
        """The iterations a chain that `iter` sets aside for warm-up."""
        return self.iter // 2 if self.warmup is None else self.warmup

    @property
    def samples(self) -> int:
        """The iterations a chain after warm-up, before thinning."""
        return self.iter - self.full_warmup

    @property
    def draws(self) -> int:
        """The draws that a chain keeps."""
        return math.ceil(self.samples / self.thin)


@dataclass(frozen=True)
class RunInfo:
    """How a run was made, in plain JSON values. `warmup` and `draws` count for one chain."""

    algorithm: str = "sampling"
    backend: str = ""
    stan_version: str = ""
    chains: int = 0
    warmup: int = 0
    draws: int = 0
    thin: int = 1
    seed: int | None = None
    adaptation: str = ""
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    seconds: float = 0.0
    pareto_k: float | None = None
    #: The number of starts in the search for modes; 0 if there was none.
    starts_tried: int = 0
    #: The estimated share of each mode found, the largest first, and the one in which each chain started.
    mode_shares: list[float] = field(default_factory=list)
    chain_modes: list[int] = field(default_factory=list)
    #: Why there was no need to search, if the posterior is proven to have one mode.
    one_mode: str = ""


@dataclass(frozen=True)
class Run:
    """Stan's variables as (chains, draws, *dims) and the sampler's statistics as (chains, draws)."""

    variables: dict[str, np.ndarray]
    stats: dict[str, np.ndarray]
    info: RunInfo = field(default_factory=RunInfo)


def _is_number(value: Any) -> bool:
    if isinstance(value, Integral):
        return not isinstance(value, bool)
    return isinstance(value, Real) and math.isfinite(value)


def _whole(name: str, value: Any, least: int, most: int = LARGEST_INT) -> int:
    return whole_number(name, int(value) if _is_number(value) and value == int(value) else value, least, most)


def _checked_control(control: Any) -> dict[str, Any] | None:
    if control is None:
        return None
    if not isinstance(control, Mapping):
        raise ArgumentError(f"control must be a dict such as {{'adapt_delta': 0.95}}, not {control!r}.")
    if "stepsize" in control and "step_size" in control:
        raise ArgumentError("control has both 'stepsize' and 'step_size', which are one option. Keep one.")
    checked: dict[str, Any] = {}
    for name, value in control.items():
        choose("control option", name, ("adapt_delta", "max_treedepth", "step_size", "stepsize", "metric"))
        if name == "metric":
            choose("metric", value, ("diag_e", "dense_e", "unit_e"))
            checked[name] = value
        elif name == "max_treedepth":
            checked[name] = _whole(name, value, 1, 30)
        elif name == "adapt_delta":
            if not _is_number(value) or not 0 < value < 1:
                raise ArgumentError(f"adapt_delta must be above 0 and below 1, not {value!r}.")
            checked[name] = float(value)
        else:
            if not _is_number(value) or value <= 0:
                raise ArgumentError(f"{name} must be a positive number, not {value!r}.")
            checked["step_size"] = float(value)
    return checked


def _checked_init(init: Any, chains: int) -> Any:
    if init is None or (isinstance(init, str) and init == "random"):
        return init
    if isinstance(init, str) and init == "0":
        return 0.0
    if _is_number(init) and init >= 0:
        return float(init)
    if isinstance(init, Mapping):
        return _checked_values(init)
    if isinstance(init, list | tuple) and all(isinstance(one, Mapping) for one in init):
        if len(init) != chains:
            raise ArgumentError(f"init lists {len(init)} starts for {chains} chains. Give one a chain.")
        return [_checked_values(one) for one in init]
    raise ArgumentError(
        "init must be 'random', 0, a positive radius, a dict of values by Stan parameter name, "
        f"or a list with one such dict a chain, not {init!r}."
    )


def _checked_values(values: Mapping[str, Any]) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        try:
            array = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if not np.isfinite(array).all():
            raise ArgumentError(f"init for {name!r} must be a finite number or an array of them.")
        checked[name] = array.tolist()
    return checked
