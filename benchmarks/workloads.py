"""The models that are timed, on simulated and on real data."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import stanreg
from benchmarks import datasets


@dataclass(frozen=True)
class Workload:
    name: str
    formulas: tuple[str, ...]
    family: object
    simulate: Callable[[np.random.Generator], pd.DataFrame]
    #: The likely fastest first, so that the others can be cut off.
    peers: tuple[str, ...] = ("brms",)
    #: Keyword arguments of `stanreg.prior`.
    priors: tuple[dict[str, str], ...] = ()
    nl: bool = False
    #: Each formula has a response of its own, with no residual correlation.
    multivariate: bool = False
    #: The family as R code, where it is more than a name.
    r_family: str = ""
    #: Square matrices, whose rows are named as their columns are.
    data2: dict[str, pd.DataFrame] = field(default_factory=dict)
    #: The settings of a shorter run, where a whole one would take many minutes.
    shorter: dict[str, int] = field(default_factory=dict)

    def data(self) -> pd.DataFrame:
        return self.simulate(np.random.default_rng(2024))

    def arguments(self, data: pd.DataFrame) -> dict:
        priors = [stanreg.prior(**one) for one in self.priors]
        return {
            "formula": stanreg.mvbf(*self.formulas, rescor=False)
            if self.multivariate
            else stanreg.bf(*self.formulas, nl=self.nl),
            "data": data,
            "family": self.family,
            "prior": priors,
            "data2": self.data2 or None,
        }


def draw_category(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1) + 1


def correlated(rng: np.random.Generator, rows: int, count: int, correlation: float) -> pd.DataFrame:
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    X = rng.standard_normal((rows, count)) @ np.linalg.cholesky(correlation**lags).T
    return pd.DataFrame(X, columns=[f"x{k + 1}" for k in range(count)])


def columns(count: int) -> str:
    return " + ".join(f"x{k + 1}" for k in range(count))


def softmax_small(rng):
    X = correlated(rng, 475, 2, 0)
    logits = np.column_stack([0 * X.x1, 3 + 5 * X.x1 + X.x2, 2 + X.x1 + 5 * X.x2, 10 * X.x1 + 3 * X.x2])
    return X.assign(y=draw_category(logits, rng))


def sequential(rng):
    X = correlated(rng, 475, 2, 0)
    logits = np.column_stack(
        [-4 - 5 * X.x1, -2 + X.x1 - 5 * X.x2, -1 + 3 * X.x1 + 3 * X.x2, np.full(475, np.inf)]
    )
    return X.assign(y=np.argmax(rng.random(logits.shape) < special.expit(logits), axis=1) + 1)


def softmax_large(rng, rows=10_000, categories=5):
    X = correlated(rng, rows, 10, 0.5)
    logits = X.to_numpy() @ rng.normal(0, 0.4, (10, categories)) + rng.normal(0, 0.3, categories)
    return X.assign(y=draw_category(logits, rng))


def conjoint(rng, people=1000, tasks=12, alternatives=4, count=6):
    X = correlated(rng, people * tasks * alternatives, count, 0)
    situation, alternative = np.divmod(np.arange(len(X)), alternatives)
    tastes = np.linspace(-1, 1, count) + 0.7 * correlated(rng, people, count, 0.4).to_numpy()
    utilities = (X.to_numpy() * tastes[situation // tasks]).sum(axis=1).reshape(-1, alternatives)
    chosen = alternative + 1 == draw_category(utilities, rng)[situation]
    return X.assign(y=chosen, person=situation // tasks, situation=situation, alternative=alternative)


def probit_choices(rng, situations=1000, alternatives=4, count=3):
    """The errors of neighbouring alternatives are correlated."""
    X = correlated(rng, situations * alternatives, count, 0)
    situation, alternative = np.divmod(np.arange(len(X)), alternatives)
    utilities = X.to_numpy() @ np.linspace(-0.6, 0.8, count) + np.linspace(0, 0.3, alternatives)[alternative]
    errors = correlated(rng, situations, alternatives, 0.5).to_numpy()
    chosen = alternative == np.argmax(utilities.reshape(-1, alternatives) + errors, axis=1)[situation]
    return X.assign(y=chosen, situation=situation, alternative=alternative)


def electricity(rng, people=361, tasks=12, suppliers=4):
    """The design of mlogit's Electricity, with tastes near those that Revelt and Train found."""
    rows = people * tasks * suppliers
    situation, alternative = np.divmod(np.arange(rows), suppliers)
    tariff = rng.choice(["fixed", "fixed", "daily", "seasonal"], rows)
    maker = rng.choice(["local", "known", "unknown"], rows)
    X = pd.DataFrame(
        {
            "x1": np.where(tariff == "fixed", rng.choice([7, 9], rows), 0),
            "x2": rng.choice([0, 1, 5], rows),
            "x3": maker == "local",
            "x4": maker == "known",
            "x5": tariff == "daily",
            "x6": tariff == "seasonal",
        },
        dtype=float,
    )
    correlations = np.eye(6)
    correlations[np.ix_([0, 4, 5], [0, 4, 5])] = 0.9 + 0.1 * np.eye(3)  # All three are prices.
    correlations[2, 3] = correlations[3, 2] = 0.8
    sds = np.array([0.8, 0.4, 2.2, 1.6, 7.5, 7.0])
    tastes = rng.multivariate_normal(
        [-1.1, -0.25, 2.6, 2.0, -10, -10], correlations * np.outer(sds, sds), people
    )
    utilities = (X.to_numpy() * tastes[situation // tasks]).sum(axis=1).reshape(-1, suppliers)
    chosen = alternative + 1 == draw_category(utilities, rng)[situation]
    return X.assign(y=chosen, person=situation // tasks, situation=situation, alternative=alternative)


def regression(rng, rows=20_000, count=20, correlation=0.7, binary=False):
    X = correlated(rng, rows, count, correlation)
    eta = 0.3 + X.to_numpy() @ rng.normal(0, 1.3 / np.sqrt(count), count)
    return X.assign(y=rng.binomial(1, special.expit(eta)) if binary else rng.normal(eta))


def reaction_times(rng):
    g, days = np.repeat(np.arange(18), 10), np.tile(np.arange(10), 18)
    y = rng.normal(251 + rng.normal(0, 25, 18)[g] + rng.normal(10.5, 6, 18)[g] * days, 26)
    return pd.DataFrame({"y": y, "days": days, "g": g})


def seizures(rng):
    age, base, treated = rng.normal(size=59), rng.gamma(2, 0.7, 59) - 1.4, rng.binomial(1, 0.5, 59)
    rate = np.exp(1.8 + 0.1 * age + 0.7 * base - 0.27 * treated + rng.normal(0, 0.58, 59))
    patients = pd.DataFrame({"age": age, "base": base, "treated": treated, "g": np.arange(59)})
    return patients.loc[patients.index.repeat(4)].assign(y=rng.poisson(rate.repeat(4))).reset_index(drop=True)


def grouped(rng, levels=40, size=10, sd=0.8, outcome="real", crossed=0):
    rows = levels * size
    g, h, x = (
        np.repeat(np.arange(levels), size),
        rng.integers(max(crossed, 1), size=rows),
        rng.normal(size=rows),
    )
    eta = (
        0.4 + 0.5 * x + rng.normal(0, sd, levels)[g] + rng.normal(0, 0.5 * bool(crossed), max(crossed, 1))[h]
    )
    outcomes = {
        "real": lambda: rng.normal(eta),
        "count": lambda: rng.poisson(np.exp(eta)),
        "overdispersed": lambda: rng.poisson(np.exp(eta + 1) * rng.gamma(3, 1 / 3, rows)),
        "binary": lambda: rng.binomial(1, special.expit(eta)),
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=rows), [-1, 0.3, 1.5]) + 1,
        "nominal": lambda: draw_category(
            np.column_stack([0 * x, eta, rng.normal(0, sd, levels)[g] - x]), rng
        ),
    }
    return pd.DataFrame({"y": outcomes[outcome](), "x": x, "g": g, "h": h})


def rare_categories(rng):
    X = correlated(rng, 800, 3, 0.3)
    return X.assign(y=draw_category(X.to_numpy() @ rng.normal(0, 0.5, (3, 5)) + [0, 0, -1, -3.5, -4], rng))


def curves(rng, rows=300):
    x, z, level, g = (
        rng.normal(size=rows),
        rng.uniform(0, 6, rows),
        rng.integers(1, 6, rows),
        np.arange(rows) // 15,
    )
    noise = rng.normal(0, 0.5, (3, rows))
    serial = noise[2].copy()
    for n in np.flatnonzero(np.arange(rows) % 15):
        serial[n] += 0.6 * serial[n - 1]
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "level": level,
            "g": g,
            "time": np.arange(rows) % 15,
            "wave": 0.5 * x + np.sin(1.5 * z) + noise[0],
            "rising": 0.5 * x + np.log(level) + noise[0],
            "partner": -0.3 * x + 0.6 * noise[0] + noise[1],
            "decay": rng.normal(5, 0.7, rows // 15)[g] * np.exp(-0.5 * z) + 0.5 * noise[1],
            "series": 0.5 * x + serial,
        }
    )


def imperfect(rng, rows=1500):
    """x1 as it might be recorded: with a third of it missing, or with errors."""
    X, se = correlated(rng, rows, 2, 0.5), rng.uniform(0.3, 0.6, rows)
    y = rng.normal(1 + 0.8 * X.x1 - 0.5 * X.x2, 0.7)
    return X.assign(y=y, partial=X.x1.where(rng.random(rows) > 1 / 3), noisy=rng.normal(X.x1, se), se=se)


def lifetimes(rng, rows=600, frailty=0.0):
    X, g = correlated(rng, rows, 3, 0.3), np.arange(rows) // 15
    risk = X.to_numpy() @ [0.5, -0.3, 0] + rng.normal(0, frailty, rows // 15)[g]
    event, followed = 10 * (rng.exponential(size=rows) / np.exp(risk)) ** (1 / 1.5), rng.uniform(5, 25, rows)
    return X.assign(y=np.minimum(event, followed), censored=(event > followed) * 1, g=g)


def lattice(side=15) -> pd.DataFrame:
    """Which cells of a square grid are neighbours."""
    cells = np.column_stack(np.divmod(np.arange(side**2), side))
    names = [f"a{cell}" for cell in range(side**2)]
    return pd.DataFrame((np.abs(cells[:, None] - cells).sum(axis=2) == 1) * 1, names, names)


def areas(rng):
    W = lattice()
    field = rng.multivariate_normal(
        np.zeros(len(W)), np.linalg.inv(np.diag(W.sum()) - 0.99 * W), method="cholesky"
    )
    effects, x = 0.6 * (field - field.mean()) + rng.normal(0, 0.2, len(W)), rng.normal(size=len(W))
    return pd.DataFrame({"y": rng.poisson(np.exp(1.5 + 0.4 * x + effects)), "x": x, "g": W.index})


def sparse(rng):
    X = correlated(rng, 150, 30, 0.3)
    return X.assign(y=rng.normal(X.x1 - 0.7 * X.x5 + 0.5 * X.x9))


def with_every_peer(workload: Workload) -> Workload:
    """The workload with each peer that has the same model. Bambi has no correlated effects."""
    (formula,) = workload.formulas
    correlated_effects = re.search(r"\((?!1 \|)[^|()]* \| ", formula)
    in_bambi = not correlated_effects and "cs(" not in formula
    glm = workload.family in ("gaussian", "bernoulli", "poisson", "negbinomial")
    return replace(workload, peers=("Bambi",) * in_bambi + ("brms",) + ("rstanarm",) * glm)


def real(name: str, formulas: str | tuple[str, ...], family: object, load: Callable, **options) -> Workload:
    """A workload on real data, which are loaded only when they are needed."""
    formulas = (formulas,) if isinstance(formulas, str) else formulas
    return Workload(name, formulas, family, lambda _: load(), **options)


REAL = [
    real(
        "item_response",
        "yes ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        "bernoulli",
        datasets.aggression,
    ),
    real(
        "softmax_people",
        "resp ~ Anger + Gender + btype + situ + (1 | id)",
        "categorical",
        datasets.aggression_subset,
    ),
    real(
        "softmax_votes",
        "vote ~ age + gender + economy + Blair + Hague + Kennedy + Europe * knowledge",
        "categorical",
        datasets.votes,
    ),
    real("ordinal_slopes", "SURENESS ~ PROD + DAY + (1 + PROD | RESP)", "cumulative", datasets.soup),
    real(
        "nested_counts",
        "TICKS ~ YEAR + height + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
        "poisson",
        datasets.ticks,
    ),
    real(
        "binary_slopes",
        "use ~ age + age2 + urban + livch + (1 + urban | district)",
        "bernoulli",
        datasets.contraception,
    ),
    real(
        "crossed_gaussian",
        "attain ~ verbal * sex + (1 | primary) + (1 | second)",
        "gaussian",
        datasets.pupils,
    ),
    real(
        "mixed_logit",
        "first ~ 0 + price + time + change + comfort + (0 + price + time + change + comfort || id)",
        "bernoulli",
        datasets.train_differences,
    ),
]

NUCLEUS = (
    "radius",
    "texture",
    "perimeter",
    "area",
    "smoothness",
    "compactness",
    "concavity",
    "concave_pts",
    "symmetry",
    "fractal_dim",
)
BIOPSY_FEATURES = [f"{feature}_{summary}" for summary in ("mean", "se", "worst") for feature in NUCLEUS]
HARD = [
    real(
        "drug_kinetics",
        (
            "conc ~ Dose * exp(ke + ka - cl) * (exp(-exp(ke) * Time) - exp(-exp(ka) * Time)) / (exp(ka) - exp(ke))",
            "ke ~ 1",
            "ka ~ 1 + (1 | Subject)",
            "cl ~ 1 + (1 | Subject)",
        ),
        "gaussian",
        datasets.theophylline,
        priors=(
            {"prior": "normal(-2.5, 0.5)", "nlpar": "ke"},
            {"prior": "normal(0.5, 0.5)", "nlpar": "ka"},
            {"prior": "normal(-3, 1)", "nlpar": "cl"},
        ),
        nl=True,
    ),
    real(
        "two_parameter_items",
        ("y ~ exp(logalpha) * eta", "eta ~ 1 + (1 | i | item) + (1 | id)", "logalpha ~ 1 + (1 | i | item)"),
        "bernoulli",
        datasets.aggression_items,
        priors=(
            {"prior": "normal(0, 5)", "nlpar": "eta"},
            {"prior": "normal(0, 1)", "nlpar": "logalpha"},
            {"prior": "constant(1)", "class_": "sd", "nlpar": "eta", "group": "id"},
            {"prior": "normal(0, 3)", "class_": "sd", "nlpar": "eta", "group": "item"},
            {"prior": "normal(0, 1)", "class_": "sd", "nlpar": "logalpha", "group": "item"},
        ),
        nl=True,
    ),
    real(
        "monotonic_panel",
        "numpos | trials(7) ~ mo(wave) + age + gender + (1 | district) + (1 | respond)",
        "binomial",
        datasets.attitudes,
    ),
    real(
        "serial_groups",
        "follicles ~ s + c + (1 + s | Mare) + ar(time = visit, gr = Mare)",
        "gaussian",
        datasets.follicles,
    ),
    real(
        "varying_noise_process",
        ("accel ~ gp(times, k = 30, c = 1.5)", "sigma ~ gp(times, k = 15, c = 1.5)"),
        "gaussian",
        datasets.motorcycle,
    ),
    real(
        "sparse_logistic",
        f"y ~ {' + '.join(BIOPSY_FEATURES)}",
        "bernoulli",
        datasets.biopsies,
        priors=({"prior": "horseshoe(par_ratio = 0.3)"},),
    ),
    real(
        "unequal_variance_ratings",
        ("SURENESS ~ test + (1 + test | RESP)", "disc ~ 0 + test"),
        stanreg.family("cumulative", "probit"),
        datasets.soup_subset,
        r_family='cumulative("probit")',
    ),
    real(
        "reaction_times",
        ("rt ~ Days + (Days | p | Subject)", "sigma ~ 1 + (1 | p | Subject)"),
        "shifted_lognormal",
        datasets.sleep,
    ),
]

BATTING = ("AtBat", "Hits", "HmRun", "Runs", "RBI", "Walks")
RECORDS = [*BATTING, *(f"C{record}" for record in BATTING), "Years", "PutOuts", "Assists", "Errors"]
#: These show how the speed on HARD carries over, so nothing may be tuned on them.
UNSEEN = [
    real(
        "logistic_growth",
        (
            "weight ~ Asym / (1 + exp((xmid - Time) / scal))",
            "Asym ~ Variety + (1 | p | Plot)",
            "xmid ~ 1 + (1 | p | Plot)",
            "scal ~ 1",
        ),
        "gaussian",
        datasets.soybeans,
        priors=(
            {"prior": "normal(20, 5)", "nlpar": "Asym", "coef": "Intercept"},
            {"prior": "normal(0, 5)", "nlpar": "Asym"},
            {"prior": "normal(55, 10)", "nlpar": "xmid"},
            {"prior": "normal(8, 3)", "nlpar": "scal", "lb": "0"},
        ),
        nl=True,
    ),
    real(
        "item_loadings",
        (
            "correct ~ easiness + exp(logalpha) * theta",
            "easiness ~ 0 + item",
            "logalpha ~ 0 + item",
            "theta ~ 0 + (1 | person)",
        ),
        "bernoulli",
        datasets.admission_test,
        priors=(
            {"prior": "normal(0, 3)", "nlpar": "easiness"},
            {"prior": "normal(0, 0.5)", "nlpar": "logalpha"},
            {"prior": "constant(1)", "class_": "sd", "nlpar": "theta"},
        ),
        nl=True,
    ),
    real(
        "monotonic_probit",
        "y ~ mo(baseline) + drug + month + (1 | id)",
        stanreg.family("cumulative", "probit"),
        datasets.arthritis,
        r_family='cumulative("probit")',
    ),
    real(
        "exposure_process",
        "deaths ~ gp(uvb, k = 15, c = 1.5) + offset(log(expected)) + (1 | nation) + (1 | region)",
        "poisson",
        datasets.melanoma,
    ),
    real(
        "arma_panel",
        "protein ~ Diet + Time + (1 | Cow) + arma(time = Time, gr = Cow, p = 1, q = 1)",
        "gaussian",
        datasets.milk,
    ),
    real(
        "student_slopes",
        'vsae ~ years * language + (1 + years | gr(childid, dist = "student"))',
        "lognormal",
        datasets.socialisation,
    ),
    real(
        "collinear_r2d2",
        f"pay ~ {' + '.join(RECORDS)}",
        "gaussian",
        datasets.salaries,
        priors=({"prior": "R2D2(mean_R2 = 0.5, prec_R2 = 2)"},),
    ),
    real(
        "inflated_counts",
        ("fruits ~ fertilised * amd + rack + (1 | popu) + (1 | gen)", "zi ~ fertilised + (1 | gen)"),
        "zero_inflated_negbinomial",
        datasets.fruits,
    ),
    real(
        "location_scale",
        ("Weight ~ week * Cu + (1 + week | Pig)", "sigma ~ week + (1 | Pig)"),
        "gaussian",
        datasets.pigs,
    ),
    real(
        "truncated_counts",
        "los | trunc(lb = 1) ~ hmo + white + admission + (1 | provnum)",
        "poisson",
        datasets.hospital_stays,
    ),
]

HEADLINE = [
    Workload("softmax_small", ("y ~ x1 + x2",), "categorical", softmax_small),
    Workload("sratio_cs", ("y ~ cs(x1) + cs(x2)",), "sratio", sequential),
    Workload("softmax_large", (f"y ~ {columns(10)}",), "categorical", softmax_large),
    Workload("logistic_large", (f"y ~ {columns(20)}",), "bernoulli", partial(regression, binary=True)),
    Workload("gaussian_large", (f"y ~ {columns(20)}",), "gaussian", regression),
    Workload("gaussian_groups", ("y ~ days + (days | g)",), "gaussian", reaction_times),
    Workload("poisson_groups", ("y ~ age + base * treated + (1 | g)",), "poisson", seizures),
]

NONLINEAR_PRIORS = (
    {"prior": "normal(5, 2)", "nlpar": "top"},
    {"prior": "normal(1, 1)", "nlpar": "k", "lb": "0"},
)
TERMS = [
    Workload("monotonic", ("rising ~ x + mo(level)",), "gaussian", curves),
    Workload(
        "nonlinear",
        ("decay ~ top * exp(-k * z)", "top ~ 1 + (1 | g)", "k ~ 1"),
        "gaussian",
        curves,
        priors=NONLINEAR_PRIORS,
        nl=True,
    ),
    Workload("horseshoe", (f"y ~ {columns(30)}",), "gaussian", sparse, priors=({"prior": "horseshoe(1)"},)),
    Workload("r2d2", (f"y ~ {columns(30)}",), "gaussian", sparse, priors=({"prior": "R2D2(0.3, 3)"},)),
    Workload("smooth", ("wave ~ x + s(z)",), "gaussian", curves),
    Workload("gp", ("wave ~ x + gp(z, k = 20, c = 1.25)",), "gaussian", curves),
    Workload("exact_gp", ("wave ~ x + gp(z)",), "gaussian", partial(curves, rows=45)),
    Workload("autoregression", ("series ~ x + ar(time, g)",), "gaussian", curves),
    Workload("multivariate", ("mvbind(rising, partner) ~ x + level",), "gaussian", curves),
]


def two_regimes(rng):
    x, second = rng.normal(size=1000), rng.random(1000) < 0.4
    return pd.DataFrame(
        {"x": x, "y": rng.normal(np.where(second, 4 + x, -0.5 * x), np.where(second, 0.7, 1))}
    )


LATENT = [
    Workload(
        "mixture",
        ("y ~ x",),
        stanreg.mixture("gaussian", nmix=2),
        two_regimes,
        r_family="mixture(gaussian, gaussian)",
    ),
    Workload("car", ('y ~ x + car(W, gr = g, type = "bym2")',), "poisson", areas, data2={"W": lattice()}),
    Workload("mi", ("y ~ mi(partial) + x2", "partial | mi() ~ x2"), "gaussian", imperfect, multivariate=True),
    Workload("me", ("y ~ me(noisy, se) + x2",), "gaussian", imperfect),
    Workload("cox", (f"y | cens(censored) ~ {columns(3)}",), "cox", lifetimes),
    Workload(
        "cox_frailty",
        (f"y | cens(censored) ~ {columns(3)} + (1 | g)",),
        "cox",
        partial(lifetimes, frailty=0.6),
    ),
]

ONE = ("y ~ x + (1 | g)",)
CROSSED = ("y ~ x + (1 | g) + (1 | h)",)
UNTUNED = [
    Workload(
        "two_rows_a_group", ONE, "poisson", partial(grouped, levels=150, size=2, sd=0.5, outcome="count")
    ),
    Workload("scale_near_zero", ONE, "gaussian", partial(grouped, sd=0.02)),
    Workload("binary_scale_near_zero", ONE, "bernoulli", partial(grouped, sd=0.02, outcome="binary")),
    Workload("crossed", CROSSED, "gaussian", partial(grouped, levels=50, size=12, crossed=15)),
    Workload(
        "crossed_binary",
        CROSSED,
        "bernoulli",
        partial(grouped, levels=60, size=20, crossed=20, outcome="binary"),
    ),
    Workload("rare_categories", (f"y ~ {columns(3)}",), "categorical", rare_categories),
    Workload(
        "200_predictors",
        (f"y ~ {columns(200)}",),
        "bernoulli",
        partial(regression, rows=3000, count=200, correlation=0.3, binary=True),
    ),
    Workload("ordinal_groups", ONE, "cumulative", partial(grouped, outcome="ordinal")),
    Workload("softmax_groups", ONE, "categorical", partial(grouped, levels=25, size=16, outcome="nominal")),
    Workload(
        "overdispersed_slopes",
        ("y ~ x + (x | g)",),
        "negbinomial",
        partial(grouped, levels=30, outcome="overdispersed"),
    ),
]
NOMINAL = [
    Workload(
        "softmax_50",
        (f"y ~ {columns(10)}",),
        "categorical",
        partial(softmax_large, categories=50),
        ("Bambi",),
        shorter={"chains": 2, "warmup": 150, "draws": 250},
    ),
    Workload(
        "conjoint",
        (f"y ~ {columns(6)} + (0 + {columns(6)} | person)",),
        stanreg.choice("situation", "alternative"),
        conjoint,
        ("NumPyro", "bayesm"),
        shorter={"chains": 2},
    ),
    Workload(
        "electricity",
        (f"y ~ {columns(6)} + (0 + {columns(6)} | person)",),
        stanreg.choice("situation", "alternative"),
        electricity,
        ("bayesm", "NumPyro"),
        shorter={"chains": 2},
    ),
    Workload(
        "train_in_money",
        ("y ~ price + time + change + comfort + (0 + price + time + change + comfort | person)",),
        stanreg.choice("situation", "alternative", price="price"),
        lambda _: datasets.train_choices(),
        ("NumPyro",),
        shorter={"chains": 2},
    ),
    Workload(
        "probit",
        (f"y ~ alternative + {columns(3)}",),
        stanreg.choice("situation", "alternative", link="probit"),
        probit_choices,
        ("bayesm",),
        shorter={"chains": 2},
    ),
]
SUITES = {
    "real": list(map(with_every_peer, REAL)),
    "hard": HARD,
    "unseen": UNSEEN,
    "headline": list(map(with_every_peer, HEADLINE)),
    "nominal": NOMINAL,
    "latent": LATENT,
    "terms": TERMS,
    "untuned": list(map(with_every_peer, UNTUNED)),
}
REAL_SUITES = ("real", "hard", "unseen")
