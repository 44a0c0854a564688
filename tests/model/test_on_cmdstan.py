"""The programs that users run, as CmdStan compiles them, against the textbook program without any optimiser.

The two are joined only by the public parameters, so a case needs no knowledge of a reformulation's coordinates.
"""

import subprocess
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
import stanli
from scipy import optimize

from stanreg import Model, bf, brm, choice, family
from stanreg.codegen.render import render
from stanreg.engine.data import write_data
from stanreg.engine.job import Job, Settings
from stanreg.engine.run import compile_job
from stanreg.engine.stanli.translation import unoptimised
from stanreg.inference.sampling import prepared
from stanreg.model.laplace.approximation import approximate
from stanreg.model.program import Program
from stanreg.model.reformulations.selection import REFORMULATIONS
from tests.model.test_reformulations import CHOICES
from tests.support import at_points, quick_fit, read_sim, real_data

IDS = {reformulation.id for reformulation in REFORMULATIONS}
SIM = read_sim().iloc[:72].assign(g=np.arange(72) // 18, h=np.arange(72) % 3)
LARGE = read_sim().sample(2400, replace=True, random_state=1)
#: The step of the differences that give a Jacobian, and of those that give a slope of the density with it.
JACOBIAN_STEP = 1e-5
SLOPE_STEP = 1e-3


@dataclass
class Case:
    """A model that gets these reformulations. Each case is a compile, so they combine where they can."""

    ids: str
    formula: Any
    data: pd.DataFrame
    family: Any = "gaussian"
    threads: int | None = None
    reformulate: bool = True

    def model(self, reformulate):
        return Model(self.formula, self.data, self.family, reformulate=reformulate)

    def program(self):
        """The program that a fit on CmdStan runs, and its settings."""
        settings = Settings(backend="cmdstanpy", threads=self.threads, silent=True)
        return prepared(self.model(self.reformulate), settings).program, settings

    def for_stanli(self, program):
        """A program with the same coordinates that stanli can read: it misreads an empty vector of intercepts."""
        if all(value for name, value in program.data.items() if name.startswith("n_Intercept")):
            return program
        model = self.model(self.reformulate)
        return Program(model, generic=True, padded=True, approximation=approximate(model), named_starts=True)


COUNTS = Case("panel_rows standardised_effects", "count ~ x + (x | g)", SIM, "poisson")
CASES = [
    COUNTS,
    Case("sufficient_statistics", "y ~ x + z", LARGE),
    Case("marginal_groups standardised_effects", "y ~ x + (x | g)", SIM),
    Case("marginal_process", "y ~ x + gp(z)", SIM.iloc[:12]),
    Case("marginal_latent", "y ~ me(x, 0.3) + z", SIM.iloc[:12]),
    Case("rotated_cells standardised_effects", "y ~ x + (1 | g) + (1 | h)", SIM),
    # tests/engine/test_tuning.py uses the same executable.
    Case("tallied_rows standardised_effects", "ord ~ x + (x | g)", SIM, "cumulative"),
    Case("split_rows", bf("ord ~ b", "disc ~ 0 + a"), SIM, family("cumulative", "probit")),
    Case("collapsed_rows vectorised_softmax threaded_rows", "mode ~ a + b", LARGE, "categorical", threads=2),
    Case("bernoulli_steps", "ord ~ z + cs(x)", SIM, "sratio"),
    Case(
        "pooled_picks",
        "y ~ x",
        CHOICES[CHOICES.task < 30],
        choice("task", "what", nests={"a": ["0", {"b": ["1", "2"]}]}),
    ),
    Case(
        "taste_panel",
        bf("y ~ x + z", "scale ~ late"),
        CHOICES[CHOICES.task < 30].assign(late=lambda rows: rows.task > 14),
        choice("task", "what", price="x"),
    ),
    # The probit's density is written in Stan, and stanc's optimiser must not change it.
    Case("", "y ~ x", CHOICES[CHOICES.task < 30], choice("task", "what", link="probit")),
    Case("softmax_glm", "mode ~ x + z", SIM, "categorical", reformulate=False),
    # Without an intercept, or with more effects, these share the executables above.
    Case(COUNTS.ids, "count ~ 0 + z + (x | g)", SIM, "poisson"),
    Case("sufficient_statistics", "y ~ 0 + Intercept + x", LARGE),
    Case("marginal_groups standardised_effects", "y ~ 0 + a + (x | g)", SIM),
    Case("marginal_groups standardised_effects", "y ~ x + (x + z + b | g)", SIM),
    Case("rotated_cells standardised_effects", "y ~ 0 + x + (1 | g) + (1 | h)", SIM),
]


class Interpreted:
    """A program in stanli, untouched by stanc's optimiser."""

    def __init__(self, program):
        self.program = program
        self.stan = stanli.Model(mir=unoptimised(render(program)), data=program.data)
        self.size = self.stan.n_unconstrained

    def public(self, points):
        """The public parameters at unconstrained points, as points x parameters."""
        fit, variables = at_points(self.program, self.stan, np.atleast_2d(points))
        # A fit does not keep the precisions that give effects their heavy tails.
        precisions = [values for name, values in variables.items() if name.startswith("log_precision")]
        return np.hstack([fit.draws.values.T, *precisions])

    def jacobian(self, point):
        """Their derivatives, as parameters x coordinates."""
        steps = JACOBIAN_STEP * np.eye(self.size)
        above, below = np.split(self.public(np.vstack([point + steps, point - steps])), 2)
        return (above - below).T / (2 * JACOBIAN_STEP)


class Reference:
    """The textbook program's log density, carried over to a reformulated program's coordinates."""

    def __init__(self, reformulated, textbook):
        self.reformulated = Interpreted(reformulated)
        self.textbook = Interpreted(textbook)
        # What is integrated out is drawn back at random, so it differs between two visits to one point.
        first, second = self.reformulated.public(np.full((2, self.reformulated.size), 0.1))
        self.sampled = first == second
        self.point = np.full(self.textbook.size, 0.1)
        self.integrated = ~self.textbook.jacobian(self.point)[self.sampled].any(axis=0)
        assert (~self.integrated).sum() == self.reformulated.size

    def log_density(self, point):
        self._move_to(self.reformulated.public(point)[0, self.sampled])
        change = np.linalg.lstsq(self._jacobian(), self.reformulated.jacobian(point)[self.sampled])[0]
        return self._marginal() + np.linalg.slogdet(change)[1]

    def _jacobian(self):
        return self.textbook.jacobian(self.point)[self.sampled][:, ~self.integrated]

    def _move_to(self, public):
        """Find the textbook program's point with these public values."""

        def residuals(coordinates):
            self.point[~self.integrated] = coordinates
            return self.textbook.public(self.point)[0, self.sampled] - public

        def jacobian(coordinates):
            self.point[~self.integrated] = coordinates
            return self._jacobian()

        solution = optimize.least_squares(
            residuals, self.point[~self.integrated], jacobian, gtol=1e-13, xtol=1e-13
        )
        assert np.abs(residuals(solution.x)).max() < 1e-9

    def _marginal(self):
        """The log density without the integrated coordinates. It is quadratic in them, so the integral is exact."""
        evaluate = self.textbook.stan.log_prob_grad
        height, gradient = evaluate(self.point)
        if not self.integrated.any():
            return height
        steps = np.eye(self.textbook.size)[self.integrated]
        precision = np.array([gradient - evaluate(self.point + step)[1] for step in steps])[
            :, self.integrated
        ]
        slope = gradient[self.integrated]
        return height + slope @ np.linalg.solve(precision, slope) / 2 - np.linalg.slogdet(precision)[1] / 2


def on_cmdstan(program, settings, points, folder):
    """The log densities and the gradients at unconstrained points, from the executable that a fit runs."""
    installation, executable = compile_job(Job(render(program), program.data, (), ()), settings)
    write_data(folder / "data.json", program.data)
    write_data(folder / "points.json", {"params_r": points})
    command = [executable, "log_prob", "unconstrained_params=points.json", "data", "file=data.json"]
    command += ["output", "sig_figs=17", f"num_threads={settings.threads or 1}"]
    subprocess.run(command, cwd=folder, env=installation.environment(), check=True, capture_output=True)
    rows = pd.read_csv(folder / "output.csv", comment="#").to_numpy()
    return rows[:, 0], rows[:, 1:]


def test_every_reformulation_has_a_case():
    assert {name for case in CASES for name in case.ids.split()} == IDS


@pytest.mark.cmdstan
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.ids.replace(" ", "+") or "probit")
def test_the_log_density_and_gradient_are_the_textbook_programs(case, tmp_path):
    program, settings = case.program()
    assert {reformulation.id for reformulation in program.reformulations} == set(case.ids.split())
    reference = Reference(case.for_stanli(program), Program(case.model(reformulate=False), without=IDS))
    rng = np.random.default_rng(1)
    points = rng.uniform(-1, 1, (3, reference.reformulated.size))
    log_densities, gradients = on_cmdstan(program, settings, points, tmp_path)

    constants = []
    for point, log_density, gradient in zip(points, log_densities, gradients, strict=True):
        constants.append(log_density - reference.log_density(point))
        # An error in any element of the gradient shows in a random direction.
        for direction in rng.normal(size=(2, len(point))):
            step = SLOPE_STEP * direction / np.linalg.norm(direction)
            rise = (reference.log_density(point + step) - reference.log_density(point - step)) / 2
            assert gradient @ step == pytest.approx(rise, rel=1e-5, abs=1e-4 * SLOPE_STEP)
    assert np.ptp(constants) < 1e-6


@pytest.mark.cmdstan
def test_a_default_fit_of_sleepstudy_agrees_with_lme4():
    fit = brm(
        "Reaction ~ Days + (Days | Subject)", real_data("lme4", "sleepstudy"), backend="cmdstanpy", seed=1
    )
    # summary(lmer(Reaction ~ Days + (Days | Subject), sleepstudy)). A posterior is a little wider than its errors.
    estimates, errors = np.array([251.405, 10.467]), np.array([6.825, 1.546])
    assert (np.abs(fit.fixef()["Estimate"] - estimates) < 0.15 * errors).all()
    np.testing.assert_allclose(fit.fixef()["Est.Error"], 1.1 * errors, rtol=0.1)
    assert fit.as_draws_df()["sigma"].mean() == pytest.approx(25.592, rel=0.03)


@pytest.mark.cmdstan
def test_a_default_multilevel_fit_of_counts_has_the_textbook_posterior():
    arguments = (COUNTS.formula, read_sim(), COUNTS.family)
    fit = brm(*arguments, backend="cmdstanpy", seed=1)
    assert set(fit.reformulations) == set(COUNTS.ids.split())
    ours = fit.summarise_draws()
    theirs = quick_fit(*arguments, iter=3000, reformulate=False).summarise_draws()
    error = theirs["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    assert (np.abs(ours["mean"] - theirs["mean"]) < 4.5 * error).all()
    np.testing.assert_allclose(ours["mad"], theirs["mad"], rtol=0.2)
