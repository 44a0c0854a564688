"""The distributions that a prior can name, and reading one from text."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stanreg.core.errors import FormulaError, PriorError, correction, listing
from stanreg.formula.evaluate import evaluate
from stanreg.formula.nodes import Call, Node, constant, deparse, variables
from stanreg.formula.parse import parse
from stanreg.priors.log_densities import LOG_DENSITIES

INF = math.inf


@dataclass(frozen=True)
class Law:
    """A univariate Stan distribution. Arguments marked `+` must be positive."""

    signature: str
    scipy: Callable[..., Any]
    support: Callable[..., tuple[float, float]] = lambda *_: (-INF, INF)

    @property
    def arguments(self) -> list[str]:
        return self.signature.split()


def _positive(*_: float) -> tuple[float, float]:
    return 0.0, INF


LAWS = {
    "normal": Law("mu +sigma", lambda st, m, s: st.norm(m, s)),
    "std_normal": Law("", lambda st: st.norm()),
    "student_t": Law("+nu mu +sigma", lambda st, nu, m, s: st.t(nu, m, s)),
    "cauchy": Law("mu +sigma", lambda st, m, s: st.cauchy(m, s)),
    "logistic": Law("mu +sigma", lambda st, m, s: st.logistic(m, s)),
    "double_exponential": Law("mu +sigma", lambda st, m, s: st.laplace(m, s)),
    "gumbel": Law("mu +sigma", lambda st, m, s: st.gumbel_r(m, s)),
    "skew_normal": Law("mu +sigma alpha", lambda st, m, s, a: st.skewnorm(a, m, s)),
    "exp_mod_normal": Law("mu +sigma +lambda", lambda st, m, s, rate: st.exponnorm(1 / (s * rate), m, s)),
    "von_mises": Law("mu +kappa", lambda st, m, k: st.vonmises(k, m)),
    "uniform": Law("lower upper", lambda st, a, b: st.uniform(a, b - a), lambda a, b: (a, b)),
    "beta": Law("+alpha +beta", lambda st, a, b: st.beta(a, b), lambda *_: (0.0, 1.0)),
    "beta_proportion": Law("+mu +kappa", lambda st, m, k: st.beta(m * k, (1 - m) * k), lambda *_: (0.0, 1.0)),
    "exponential": Law("+rate", lambda st, rate: st.expon(scale=1 / rate), _positive),
    "gamma": Law("+shape +rate", lambda st, a, rate: st.gamma(a, scale=1 / rate), _positive),
    "inv_gamma": Law("+shape +scale", lambda st, a, s: st.invgamma(a, scale=s), _positive),
    "lognormal": Law("meanlog +sdlog", lambda st, m, s: st.lognorm(s, scale=np.exp(m)), _positive),
    "weibull": Law("+shape +scale", lambda st, a, s: st.weibull_min(a, scale=s), _positive),
    "frechet": Law("+shape +scale", lambda st, a, s: st.invweibull(a, scale=s), _positive),
    "loglogistic": Law("+scale +shape", lambda st, s, a: st.fisk(a, scale=s), _positive),
    "rayleigh": Law("+scale", lambda st, s: st.rayleigh(scale=s), _positive),
    "chi_square": Law("+nu", lambda st, nu: st.chi2(nu), _positive),
    "inv_chi_square": Law("+nu", lambda st, nu: st.invgamma(nu / 2, scale=0.5), _positive),
    "scaled_inv_chi_square": Law(
        "+nu +scale", lambda st, nu, s: st.invgamma(nu / 2, scale=nu * s**2 / 2), _positive
    ),
    "pareto": Law("+minimum +alpha", lambda st, low, a: st.pareto(a, scale=low), lambda low, _: (low, INF)),
    "pareto_type_2": Law(
        "minimum +scale +alpha", lambda st, low, s, a: st.lomax(a, low, s), lambda low, *_: (low, INF)
    ),
}
#: Priors on a whole simplex or correlation matrix, by the Stan type that they suit.
WHOLE = {"lkj": "cholesky_factor_corr", "dirichlet": "simplex"}
_SIGNATURES = {"constant": ["value"], "lkj": ["+eta"]} | {name: law.arguments for name, law in LAWS.items()}
#: Priors on a whole vector, with their arguments.
MULTIVARIATE = {
    "multi_normal": "mu Sigma",
    "multi_normal_prec": "mu Omega",
    "multi_normal_cholesky": "mu L",
    "multi_student_t": "nu mu Sigma",
    "multi_student_t_cholesky": "nu mu L",
}
_ALIASES = {"lkj_corr": "lkj", "lkj_corr_cholesky": "lkj"}


@dataclass(frozen=True)
class Distribution:
    """A prior that has been read. An argument is a number, or an expression over Stan variables."""

    name: str
    args: tuple[Any, ...]
    call: Call
    #: No argument is a vector, so every element has the same distribution.
    alike: bool = field(default=True, kw_only=True)

    @property
    def numeric(self) -> bool:
        """A known univariate distribution whose arguments are all numbers."""
        return self.name in LAWS and all(isinstance(arg, float) for arg in self.args)

    @property
    def support(self) -> tuple[float, float]:
        return LAWS[self.name].support(*self.args) if self.numeric else (-INF, INF)

    def argument(self, name: str, otherwise: float) -> float:
        """The argument of that name in a numeric distribution's signature, if it has one."""
        names = [word.lstrip("+") for word in LAWS[self.name].arguments] if self.numeric else []
        return self.args[names.index(name)] if name in names else otherwise

    @property
    def centre(self) -> float:
        """The location of a numeric distribution that has one, zero for the exponential, and else its median."""
        if self.name in ("std_normal", "exponential"):
            return 0.0
        location = self.argument("mu", math.nan)
        return float(self.frozen().median()) if math.isnan(location) else location

    @np.errstate(all="ignore")
    def log_density(self, values: ArrayLike) -> np.ndarray:
        """The log density of a numeric prior at these values."""
        x = np.asarray(values, float)
        if self.name not in LOG_DENSITIES:
            return self.frozen().logpdf(x)
        lower, upper = self.support
        return np.where((x < lower) | (x > upper), -np.inf, LOG_DENSITIES[self.name](x, *self.args))

    def frozen(self) -> Any:
        """The SciPy distribution of a numeric prior."""
        from scipy import stats

        return LAWS[self.name].scipy(stats, *self.args)


@dataclass(frozen=True)
class Vocabulary:
    """Names that priors may use beyond the built-in distributions."""

    numbers: Mapping[str, float]
    stan_variables: Collection[str]
    stan_densities: Collection[str]
    #: Priors over all coefficients at once, which read their own arguments.
    joint: Collection[str]
    #: The values of the user's Stan data.
    data: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: The Stan variables that are surely single numbers.
    scalars: Collection[str] = ()


def _argument(node: Node, text: str, vocabulary: Vocabulary) -> Any:
    unknown = [name for name in variables(node) if name not in vocabulary.numbers and name != "pi"]
    for name in unknown:
        if name not in vocabulary.stan_variables:
            raise PriorError(
                f"The prior {text!r} uses {name!r}, which the model does not define. "
                "Write a number, or define it with stanvar()."
            )
    if unknown:
        return node
    with np.errstate(all="ignore"):
        value = np.asarray(evaluate(node, {"pi": math.pi, **vocabulary.numbers}.__getitem__))
    if value.dtype.kind not in "fiu" or value.size != 1 or not np.isfinite(value).all():
        raise PriorError(f"In the prior {text!r}, {deparse(node)} is not a finite number.")
    return float(value.item())


def _concentrations(call: Call, text: str) -> tuple[float, ...]:
    values = np.hstack([constant(arg) for arg in call.args] or [0])
    if values.dtype.kind not in "fiu" or not (np.isfinite(values) & (values > 0)).all():
        raise PriorError(f"The prior {text!r} needs positive numbers, as in 'dirichlet(c(2, 1, 1))'.")
    return tuple(values.astype(float).tolist())


def read(text: str, vocabulary: Vocabulary) -> Distribution | None:
    """Check the text of a prior. None stands for a flat one."""
    if not text:
        return None
    try:
        call = parse(text)
        if not isinstance(call, Call):
            raise PriorError(f"The prior {text!r} must be a distribution such as 'normal(0, 5)'.")
        return _read_call(call, text, vocabulary)
    except FormulaError as error:
        raise PriorError(f"The prior {text!r} cannot be read. {error}") from None


def _read_call(call: Call, text: str, vocabulary: Vocabulary) -> Distribution:
    name = _ALIASES.get(call.name, call.name)
    if name in vocabulary.joint or name in MULTIVARIATE:
        return Distribution(name, (), call)
    known = [*_SIGNATURES, "dirichlet", *MULTIVARIATE, *vocabulary.joint, *vocabulary.stan_densities]
    if name not in known:
        mend = correction(name, known) or f"The names are Stan's: {listing(sorted(known), len(known))}."
        raise PriorError(f"The prior {text!r} names an unknown distribution. {mend}")
    if call.kwargs:
        raise PriorError(f"Give the arguments of the prior {text!r} by position, as in Stan.")
    if name == "dirichlet":
        return Distribution(name, _concentrations(call, text), call)
    args = tuple(_argument(arg, text, vocabulary) for arg in call.args)
    signature = _SIGNATURES.get(name, ["any"] * len(args))
    if len(args) != len(signature):
        raise PriorError(
            f"The prior {text!r} must have the form {name}({', '.join(signature).replace('+', '')})."
        )
    for word, value in zip(signature, args, strict=True):
        if word.startswith("+") and isinstance(value, float) and value <= 0:
            raise PriorError(f"In the prior {text!r}, {word[1:]} must be positive.")
    alike = all(
        name in vocabulary.scalars or name not in vocabulary.stan_variables for name in variables(call)
    )
    return Distribution(name, args, call, alike=alike)
