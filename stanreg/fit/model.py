"""`Model`: a checked model that can show its Stan program and be fitted."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stanreg.codegen.render import render
from stanreg.core.errors import choose
from stanreg.engine.job import Settings
from stanreg.fit.fit import Fit
from stanreg.formula.bf import Formula, Formulas
from stanreg.inference.sampling import sample, supplied_draws
from stanreg.model.checked import CheckedModel
from stanreg.model.program import Program
from stanreg.posterior.state import FitState
from stanreg.priors.table import default_table
from stanreg.results.health import with_warnings
from stanreg.storage.cache import REFITS, FitFile


class Model(CheckedModel):
    """A checked, unfitted model. It needs no CmdStan, and it pickles.

    Args:
        formula: Text such as `"y ~ x + (1 | g)"`, or what `bf` or `mvbf` returns.
        data: A pandas frame, a dict of columns, or a Polars or Arrow table.
        family: A name such as `"categorical"`, or a family such as `cumulative(link="probit")`.
        prior: What `prior` returns, or a list of them.
        stanvars: What `stanvar` returns, or a list of them.
        sample_prior: "yes" adds draws from the priors; "only" ignores the likelihood.
        reformulate: False keeps the textbook Stan program, at any size.
        data2: Matrices that the formula names, as in `gr(g, cov = A)`.
    """

    def __init__(
        self,
        formula: str | Formula | Formulas,
        data: Any,
        family: Any = "gaussian",
        *,
        prior: Any = None,
        stanvars: Any = None,
        sample_prior: str | bool = "no",
        reformulate: bool = True,
        data2: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            formula, data, family, prior=prior, stanvars=stanvars, sample_prior=sample_prior,
            reformulate=reformulate, data2=data2,
        )  # fmt: skip
        self._check_posterior()

    def __repr__(self) -> str:
        families = ", ".join(repr(response.family) for response in self.responses)
        return f"<Model {'; '.join(self.formula.lines())}; {families}; {len(self.rows)} rows>"

    def stancode(self, generated: Iterable[str] = ()) -> str:
        """The Stan program. `generated=("log_lik", "y_rep")` adds those quantities."""
        return render(Program(self, generated=generated))

    def standata(self, generated: Iterable[str] = ()) -> dict[str, Any]:
        """The data for `stancode`'s program."""
        data = Program(self, generated=generated).data
        return {
            name: np.array(value) if np.ndim(value) else np.asarray(value).item()
            for name, value in data.items()
        }

    def default_prior(self) -> pd.DataFrame:
        """Every address that takes a prior, with its default. "" is flat, or the prior of a broader row."""
        return default_table(self.assigned)

    def fit(
        self,
        *,
        chains: int = 4,
        iter: int = 2000,
        warmup: int | None = None,
        thin: int = 1,
        cores: int | None = None,
        threads: int | None = None,
        init: Any = None,
        control: Mapping[str, Any] | None = None,
        seed: int | None = None,
        algorithm: str = "sampling",
        backend: str = "cmdstanpy",
        file: str | os.PathLike[str] | None = None,
        file_refit: str = "on_change",
        silent: bool = False,
    ) -> Fit:
        """Sample the posterior.

        Args:
            chains: The number of Markov chains.
            iter: Iterations a chain, warm-up included.
            warmup: None keeps `iter / 2` draws after as short a warm-up as the model allows.
            thin: Keep every so many draws.
            cores: Chains that run at once; all cores by default. The draws do not depend on it.
            threads: Threads within each chain.
            init: "random", 0, a radius, or values by Stan parameter name.
            control: `adapt_delta`, `max_treedepth`, `step_size` or `metric`.
            seed: Governs all randomness.
            algorithm: "sampling", or an approximation: "laplace", "pathfinder", "meanfield" or "fullrank".
            backend: "cmdstanpy", or "stanli", which needs no compiler.
            file: Save the fit here, with `.stanreg` appended, and use it again while nothing has changed.
            file_refit: "on_change"; "always"; or "never", which returns whatever fit the file holds.
            silent: Show no progress.
        """
        settings = Settings(
            chains, iter, warmup, thin, cores, threads, init, control, seed, algorithm, backend, silent
        )
        choose("file_refit", file_refit, REFITS)
        if file is None:
            return Fit(with_warnings(sample(self, settings)))
        return Fit(
            with_warnings(FitFile(file, file_refit, self, settings).fit(lambda: sample(self, settings)))
        )

    def export(
        self, directory: str | os.PathLike[str], generated: Iterable[str] = (), *, overwrite: bool = False
    ) -> Path:
        """Write `model.stan` and `data.json`, which run on a bare CmdStan, and return their folder.

        Args:
            directory: The folder, which is created if need be.
            generated: `("log_lik", "y_rep")` adds those quantities.
            overwrite: Replace files of those names even if they are not an unedited export.
        """
        from stanreg.fit.export import export

        return export(self, directory, generated, overwrite)

    def from_csv(self, paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> Fit:
        """A fit from CmdStan's output, one file a chain, for the program and data that `export` wrote."""
        from stanreg.fit.export import from_csv

        return Fit(with_warnings(from_csv(self, paths)))

    def from_draws(self, draws: Any) -> Fit:
        """A fit from a table of draws under the public names. `.chain` and unused parameters are optional."""
        fit = Fit(FitState(self, supplied_draws(self, draws)))
        for response in self.responses:
            # Binding reads every parameter that the likelihood needs, so an absent one is named now.
            response.bind(fit.prediction(draw_ids=[1]).request, {})
        return fit
