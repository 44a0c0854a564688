"""Bayesian regression from R-style formulas, fitted with Stan. `help(stanreg.brm)` is the place to start."""

# isort: skip_file
import functools
import importlib
from typing import TYPE_CHECKING

# fmt: off
__all__ = [
    "ArgumentError",
    "Beta",
    "CompileError",
    "DataError",
    "FamilyError",
    "FileError",
    "Fit",
    "FormulaError",
    "Gamma",
    "ImproperPosteriorError",
    "LimitError",
    "Model",
    "PriorError",
    "SamplingError",
    "StanregError",
    "StanregWarning",
    "ToolchainError",
    "acat",
    "asym_laplace",
    "bayes_factor",
    "bernoulli",
    "beta_binomial",
    "bf",
    "binomial",
    "brm",
    "brm_batch",
    "brm_multiple",
    "categorical",
    "choice",
    "choice_data",
    "com_poisson",
    "compare_trees",
    "cond_log",
    "cond_log_1",
    "cond_log_2",
    "cox",
    "cratio",
    "cumulative",
    "custom_family",
    "default_prior",
    "dirichlet",
    "dirichlet_multinomial",
    "discrete_weibull",
    "effect_sizes",
    "exgaussian",
    "exponential",
    "family",
    "frechet",
    "gaussian",
    "geometric",
    "hurdle_cumulative",
    "hurdle_gamma",
    "hurdle_lognormal",
    "hurdle_negbinomial",
    "hurdle_poisson",
    "inverse_gaussian",
    "lf",
    "load",
    "logistic_normal",
    "lognormal",
    "loo_compare",
    "mcmc_plot",
    "mixture",
    "model_matrix",
    "model_table",
    "model_weights",
    "multinomial",
    "mvbf",
    "negbinomial",
    "nlf",
    "ordered_beta",
    "poisson",
    "post_prob",
    "pp_average",
    "prior",
    "shifted_lognormal",
    "skew_normal",
    "sratio",
    "stancode",
    "standata",
    "stanvar",
    "student",
    "von_mises",
    "weibull",
    "wiener",
    "xbeta",
    "zero_inflated_beta",
    "zero_inflated_beta_binomial",
    "zero_inflated_binomial",
    "zero_inflated_negbinomial",
    "zero_inflated_poisson",
    "zero_one_inflated_beta",
]

# Editors and type checkers read these imports. At run time, `__getattr__` makes each one on first use.
if TYPE_CHECKING:
    from stanreg.api import (
        bayes_factor, brm, default_prior, load, loo_compare, mcmc_plot, model_table, model_weights, post_prob,
        pp_average,
        stancode, standata,
    )
    from stanreg.batch.batch import brm_batch
    from stanreg.batch.multiple import brm_multiple
    from stanreg.batch.trees import compare_trees
    from stanreg.core.errors import (
        ArgumentError, CompileError, DataError, FamilyError, FileError, FormulaError, ImproperPosteriorError,
        LimitError, PriorError, SamplingError, StanregError, StanregWarning, ToolchainError,
    )
    from stanreg.design.effect_sizes import effect_sizes
    from stanreg.design.matrix import model_matrix
    from stanreg.design.wide import choice_data
    from stanreg.families.builtin.asym_laplace import AsymLaplace as asym_laplace
    from stanreg.families.builtin.bernoulli import Bernoulli as bernoulli
    from stanreg.families.builtin.beta import Beta
    from stanreg.families.builtin.binomial import Binomial as binomial, BetaBinomial as beta_binomial
    from stanreg.families.builtin.categorical import Categorical as categorical
    from stanreg.families.builtin.choice import Choice as choice
    from stanreg.families.builtin.compositions import (
        Multinomial as multinomial, DirichletMultinomial as dirichlet_multinomial, Dirichlet as dirichlet,
    )
    from stanreg.families.builtin.cond_log import CondLog as cond_log, Chain as cond_log_1, TwoPairs as cond_log_2
    from stanreg.families.custom.family import custom_family
    from stanreg.families.builtin.exgaussian import Exgaussian as exgaussian
    from stanreg.families.builtin.gamma import Gamma, Exponential as exponential
    from stanreg.families.builtin.gaussian import Gaussian as gaussian
    from stanreg.families.builtin.inverse_gaussian import InverseGaussian as inverse_gaussian
    from stanreg.families.builtin.lognormal import Lognormal as lognormal, ShiftedLognormal as shifted_lognormal
    from stanreg.families.builtin.negbinomial import Negbinomial as negbinomial, Geometric as geometric
    from stanreg.families.builtin.ordinal import (
        Cumulative as cumulative, StoppingRatio as sratio, ContinuationRatio as cratio, AdjacentCategory as acat,
    )
    from stanreg.families.builtin.poisson import Poisson as poisson
    from stanreg.families.mixture import mixture
    from stanreg.families.registry import family
    from stanreg.families.builtin.skew_normal import SkewNormal as skew_normal
    from stanreg.families.builtin.student import Student as student
    from stanreg.families.builtin.von_mises import VonMises as von_mises
    from stanreg.families.builtin.weibull import Weibull as weibull
    from stanreg.families.builtin.com_poisson import ComPoisson as com_poisson
    from stanreg.families.builtin.cox import Cox as cox
    from stanreg.families.builtin.discrete_weibull import DiscreteWeibull as discrete_weibull
    from stanreg.families.builtin.frechet import Frechet as frechet
    from stanreg.families.builtin.hurdle_cumulative import HurdleCumulative as hurdle_cumulative
    from stanreg.families.builtin.logistic_normal import LogisticNormal as logistic_normal
    from stanreg.families.builtin.wiener import Wiener as wiener
    from stanreg.families.builtin.ordered_beta import OrderedBeta as ordered_beta
    from stanreg.families.builtin.xbeta import Xbeta as xbeta
    from stanreg.families.zeros import (
        ZeroInflatedBetaBinomial as zero_inflated_beta_binomial,
        ZeroInflatedPoisson as zero_inflated_poisson, ZeroInflatedNegbinomial as zero_inflated_negbinomial,
        ZeroInflatedBinomial as zero_inflated_binomial, ZeroInflatedBeta as zero_inflated_beta,
        ZeroOneInflatedBeta as zero_one_inflated_beta, HurdlePoisson as hurdle_poisson,
        HurdleNegbinomial as hurdle_negbinomial, HurdleGamma as hurdle_gamma, HurdleLognormal as hurdle_lognormal,
    )
    from stanreg.fit.fit import Fit
    from stanreg.fit.model import Model
    from stanreg.formula.bf import bf, lf, mvbf, nlf
    from stanreg.model.stanvar import stanvar
    from stanreg.priors.prior import prior

    __version__: str
# fmt: on


@functools.cache
def _homes() -> dict[str, tuple[str, str]]:
    """The module of each name that is imported above, and its name there.

    lazy_loader reads a stub in the same way, but ignores the `as` by which the families get brms's names.
    """
    import ast
    import inspect

    tree = ast.parse(inspect.getsource(importlib.import_module(__name__)))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    return {one.asname or one.name: (str(node.module), one.name) for node in imports for one in node.names}


if not TYPE_CHECKING:  # A type checker that saw `__getattr__` would accept any name.

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        if name == "sklearn":
            return importlib.import_module(f"{__name__}.sklearn")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, own = _homes()[name]
        return globals().setdefault(name, getattr(importlib.import_module(module), own))


def __dir__() -> list[str]:
    return __all__
