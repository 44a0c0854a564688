"""Seeded random models on small data: a family, a link, some terms, some additions.

A new family needs only its line in `tests/families/recipes.py`; a new term or addition, a line in a table here.
"""

import os
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import stanreg
from tests.families.recipes import NAMES, formula_name, recipe, with_addition

ROWS = 48
#: Links under which every value of the predictor is valid.
OPEN_LINKS = {"probit", "probit_approx", "cloglog", "cauchit", "softit", "softplus", "squareplus"}


@dataclass(frozen=True)
class Term:
    """`x` appears only where its origin and unit do not matter, and `z` only as a factor of a coefficient."""

    text: str
    #: Terms of one kind would repeat each other's columns, so a model takes one of them at most.
    kind: str
    #: Its basis depends on how often each row occurs, as in brms, so repeated rows change its parameters.
    counts_rows: bool = False
    #: A row's prediction depends on other rows.
    serial: bool = False
    #: A short run finds its posterior.
    mixes: bool = True
    #: What the family must be: "ordinal", "steps" (ordinal, with thresholds in any order), "residuals", or
    #: "rows" for any whose rows are its observations.
    needs: str = ""


TERMS = [
    Term("z", "z"),
    Term("z:f", "z"),
    Term("z * flag", "z"),
    Term("cs(z)", "z", needs="ordinal"),
    Term("f", "f"),
    Term("f * h", "f"),
    Term('C(f, "sum") * h', "f"),
    Term("interaction(f, h)", "f"),
    Term("dose", "dose"),
    Term("mo(dose)", "dose"),
    Term("mo(steps) * h", "dose"),
    Term("mo(dose) + (0 + mo(dose) | g2)", "dose"),
    Term("factor(steps)", "dose"),
    Term("scale(x)", "x", counts_rows=True),
    Term("poly(x, 2)", "x", counts_rows=True),
    Term("ns(x, df = 2)", "x", counts_rows=True),
    Term("bs(x, df = 3)", "x"),
    Term("I((x - min(x)) / (max(x) - min(x)))", "x"),
    Term("s(x, k = 4)", "x", counts_rows=True, mixes=False),
    Term('s(x, k = 4, bs = "cr", by = h)', "x", counts_rows=True, mixes=False),
    Term("t2(x, w, k = 3)", "x", counts_rows=True, mixes=False),
    Term("gp(x, k = 5)", "x", counts_rows=True, mixes=False),
    Term("gp(x, by = h, k = 4)", "x", counts_rows=True, mixes=False),
    Term("gp(x)", "x", mixes=False),
    Term('gp(x, cov = "matern52")', "x", mixes=False),
    Term('gp(x, k = 4, cov = "exponential")', "x", counts_rows=True, mixes=False),
    Term('s(g2, bs = "re")', "g", needs="rows"),
    Term("offset(w / 4)", "w"),
    Term("log(w)", "w"),
    Term("(1 | g)", "g", needs="rows"),
    Term("(1 + w | g)", "g", needs="rows"),
    Term("(1 + h || g)", "g", needs="rows"),
    Term("(0 + w | g)", "g"),
    Term("(1 | g / h)", "g", needs="rows"),
    Term("(1 | p | g)", "g", needs="rows"),
    Term("(1 | gr(g, by = region))", "g", needs="rows"),
    Term('(1 + w | gr(g, dist = "student"))', "g", needs="rows"),
    Term("(cs(1) | g)", "g", mixes=False, needs="steps"),
    Term("(1 | mm(g, g2))", "g", needs="rows"),
    Term("ar(time, series)", "time", serial=True, needs="residuals"),
    Term("arma(time, series)", "time", serial=True, mixes=False, needs="residuals"),
    Term("ar(time, series, cov = TRUE)", "time", serial=True, needs="residuals"),
    Term("cosy(time, series)", "time", serial=True, needs="residuals"),
]
DPAR_TERMS = ["1", "h", "w", "1 + (1 | g)"]


def _weights(data, y, family, rng):
    data["times"] = per_observation(data, family, rng.integers(1, 4, len(data)))
    return "weights(times)"


def _cens(data, y, family, rng):
    low, high = data[y].min(), data[y].max()
    kinds = rng.choice(["none", "left", "right", "interval"], len(data), p=[0.55, 0.15, 0.15, 0.15])
    room = (data[y] > low) & (data[y] < high) & (data[y] < data.get("n", np.inf))
    data["how"] = np.where(room, kinds, "none")
    data["until"] = np.minimum(high, data.get("n", high))
    return "cens(how, until)"


def _trunc(data, y, family, rng):
    step = 1 if family.support.integer else 0.01 * data[y].std()
    bounds = [f"lb = {max(data[y].min() - step, family.support.lower):.17g}"]
    bounds.append(f"ub = {min(data[y].max() + step, family.support.upper):.17g}")
    # For a continuous family, lb = 0 leaves out the zeros.
    choices = bounds[1:] if data[y].min() == 0 and step != 1 else [*bounds, ", ".join(bounds)]
    return f"trunc({rng.choice(choices)})"


def _se(data, y, family, rng):
    data["error"] = rng.uniform(0.5, 1, len(data))
    return "se(error, sigma = TRUE)"


def _rate(data, y, family, rng):
    data["exposure"] = rng.uniform(0.5, 2, len(data))
    return "rate(exposure)"


#: Each adds its columns to the data, and returns its text.
ADDITIONS = {
    "weights": _weights,
    "cens": _cens,
    "trunc": _trunc,
    "se": _se,
    "rate": _rate,
    "thres": lambda *_: "thres(gr = region)",
    "bhaz": lambda *_: "bhaz(gr = region, df = 4)",
}


@dataclass(frozen=True)
class Case:
    left: str
    terms: tuple[Term, ...]
    #: The formulas of other parameters.
    others: tuple[str, ...]
    data: pd.DataFrame
    family: object

    def __str__(self):
        return f"{self.family!r}: {'; '.join(self.formulas)}"

    @property
    def formulas(self):
        return [f"{self.left} ~ {' + '.join(term.text for term in self.terms)}", *self.others]

    @property
    def serial(self):
        return any(term.serial for term in self.terms)

    def uses(self, column):
        return column in re.findall(r"\w+", " ".join(self.formulas))

    def but(self, **columns):
        return replace(self, data=self.data.assign(**columns))

    def model(self, **options):
        return stanreg.Model(stanreg.bf(*self.formulas), self.data, self.family, **options)

    def take(self, observations):
        """The case with the observations at these positions, which may repeat."""
        return replace(self, data=take(self.data, self.family, observations))

    @property
    def expands(self):
        """Whether it is a table of counts whose rows would give the same parameters."""
        knots_count_rows = self.family.name == "cox" or any(term.counts_rows for term in self.terms)
        return self.uses("times") and not knots_count_rows

    def expanded(self):
        """The case with a row for each count, and no weights."""
        counts = self.data.groupby(self.observations)["times"].first()
        left = re.sub(r" [|+] weights\(times\)$|weights\(times\) \+ ", "", self.left)
        return replace(self.take(np.repeat(counts.index, counts)), left=left)

    @property
    def observations(self):
        """The position of each row's observation."""
        return observations(self.data, self.family)


def observations(data, family):
    return pd.factorize(data[family.unit])[0] if family.unit else np.arange(len(data))


def per_observation(data, family, values):
    return values[observations(data, family)]


def take(data, family, positions):
    owners = observations(data, family)
    rows = [np.flatnonzero(owners == position) for position in positions]
    taken = data.iloc[np.concatenate(rows)].reset_index(drop=True)
    if family.unit:
        taken[family.unit] = np.repeat(np.arange(len(rows)), [len(one) for one in rows])
    return taken


def _predictors(rng):
    def balanced(values):
        return rng.permutation(np.resize(values, ROWS))

    g = balanced([f"g{k}" for k in range(6)])
    return {
        "x": balanced(np.linspace(-2, 2, 16) + rng.uniform(-0.05, 0.05, 16)),
        "z": np.tanh(rng.normal(size=ROWS)) / 2,  # Small enough that cs(z) keeps the thresholds in order.
        "w": rng.uniform(0.5, 1.5, ROWS),
        "f": balanced(["fa", "fb", "fc"]),
        "h": balanced(["ha", "hb"]),
        "flag": balanced([True, False]),
        "dose": pd.Categorical(balanced(["low", "mid", "top"]), ["low", "mid", "top"], ordered=True),
        "steps": balanced([0, 1, 2]),
        "g": g,
        "g2": rng.permutation(g),
        "region": np.where(g < "g3", "ra", "rb"),
        "time": np.arange(ROWS) // 3,
        "series": np.arange(ROWS) % 3,
    }


def _suits(term, family):
    facts = {
        "ordinal": "thres" in family.additions,
        "steps": "thres" in family.additions and not getattr(family, "ordered_thresholds", True),
        "residuals": family.has_residuals,
        "rows": not family.unit,
    }
    return facts.get(term.needs, True)


def case_ids(*quick):
    """The `quick` ones, or every family with each of the seeds in the variable, as in STANREG_SEEDS="0 1 2"."""
    seeds = os.environ.get("STANREG_SEEDS", "").split()
    return [f"{name}-{seed}" for seed in seeds for name in NAMES] or quick


def random_case(case_id, sampled=False):
    """The case of an id such as "poisson-3". With `sampled`, it has only terms that a short run can fit."""
    rng, (name, seed) = np.random.default_rng(list(case_id.encode())), case_id.split("-")
    # The faster programs are mostly for models without additions or further formulas.
    plain = int(seed) % 4 == 3
    formula, data, family = recipe(name, ROWS)
    links = [link for link in family.dpars[0].links if link in OPEN_LINKS]
    if links and family.link != "identity" and rng.random() < 0.4:
        family = recipe(name, link=str(rng.choice(links)))[2]
    y = formula.split()[0]
    own = {*re.findall(r"\w+", formula.split("~")[0]), *family.columns()}
    data = data[[column for column in data if column in own]].assign(**_predictors(rng))

    suitable = [term for term in TERMS if _suits(term, family) and (term.mixes or not sampled)]
    # Terms that few families take would otherwise hardly come up.
    suitable += 3 * [term for term in suitable if term.needs in ("ordinal", "residuals")]
    chosen = {term.kind: term for term in rng.choice(np.array(suitable), rng.integers(2, 6))}
    terms = tuple(chosen.values())
    if set(chosen) <= {"w", "g", "time"}:
        terms += (TERMS[0],)
    # cs() takes no groups of thresholds, and a series is fitted to plain responses.
    barred = {"thres"} if any(term.needs in ("ordinal", "steps") for term in terms) else set()
    barred |= set(ADDITIONS) if "time" in chosen else set()
    barred |= set(ADDITIONS) - {"weights"} if plain else set()
    for addition, add in ADDITIONS.items():
        if addition in family.additions - barred and rng.random() < 0.4:
            formula = with_addition(formula, add(data, y, family, rng))
    others = [
        f"{formula_name(family, dpar)} ~ {'0 + w' if dpar.fixed is not None else rng.choice(DPAR_TERMS)}"
        for dpar in family.dpars
        if not (plain or dpar.main) and dpar.name != "ndt" and rng.random() < (0.1 if sampled else 0.3)
    ]
    return Case(formula.split(" ~ ")[0], terms, tuple(others), data, family)
