"""`Model`: a checked model that can show its Stan program and be fitted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from stanreg.core.arguments import PathLike, entry_point, entry_points, given
from stanreg.fit.fit import Fit
from stanreg.inference.fitting import OF_FIT, OF_MODEL, fit_model
from stanreg.inference.from_cmdstan import from_cmdstan
from stanreg.inference.from_csv import CmdStanFit, from_csv
from stanreg.inference.sampling import supplied
from stanreg.model.checked import CheckedModel, FamilyLike, FormulaLike, PriorLike, StanvarLike
from stanreg.priors.table import default_table
from stanreg.results.health import with_warnings
from stanreg.storage import export


@entry_points
class Model(CheckedModel):
    """A checked, unfitted model. It needs no CmdStan, and it pickles.

    Examples:
        >>> import stanreg
        >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.2, 1.9, 3.4, 3.8, 5.1, 6.3]}
        >>> model = stanreg.Model("y ~ x", data)
        >>> model
        <Model y ~ x; gaussian(); 6 rows>
    """

    @entry_point
    def __init__(
        self, formula: FormulaLike, data: Any, family: FamilyLike = "gaussian", *, prior: PriorLike = None,
        knots: Mapping[str, Any] | None = None,
        stanvars: StanvarLike = None, sample_prior: str | bool = "no", reformulate: bool = True,
        data2: Mapping[str, Any] | None = None,
        drop_unused_levels: bool = True,
    ) -> None:  # fmt: skip
        """Read the formula and the data, and refuse a model whose posterior is improper."""
        super().__init__(formula, data, family, **given(locals(), OF_MODEL))
        self._check_weights()
        self._check_posterior()

    def __repr__(self) -> str:
        families = ", ".join(repr(response.family) for response in self.responses)
        return f"<Model {'; '.join(self.formula.lines())}; {families}; {len(self.rows)} rows>"

    def __dir__(self) -> list[str]:
        """What users call. The rest of `CheckedModel` serves the layers below."""
        return [*vars(Model), "data", "formula"]

    def fit(
        self, *, chains: int = 4, iter: int = 2000, warmup: int | None = None, thin: int = 1, cores: int | None = None,
        threads: int | None = None, init: Any = None, control: Mapping[str, Any] | None = None, seed: int | None = None,
        algorithm: str = "sampling", backend: str | None = None, silent: bool = False, file: PathLike | None = None,
        file_refit: str = "on_change",
    ) -> Fit:  # fmt: skip
        """Sample the posterior.

        Returns:
            The fit, after a `StanregWarning` for each sign that its draws cannot be trusted.

        Examples:
            >>> model.fit(chains=2, iter=1000, backend="stanli", seed=1, silent=True).ndraws()
            1000
        """
        return Fit(fit_model(self, given(locals(), OF_FIT)))

    def stancode(self, generated: Iterable[str] = (), *, tuned: bool = False) -> str:
        """The Stan program.

        Returns:
            The program's text.

        Examples:
            >>> "log_lik" in model.stancode(generated=["log_lik"])
            True
        """
        return export.stancode(self, generated, tuned)

    def standata(self, generated: Iterable[str] = (), *, tuned: bool = False) -> dict[str, Any]:
        """The data for the program that `stancode` gives.

        Returns:
            Numbers and arrays, by their Stan names.

        Examples:
            >>> model.standata()["N"]
            6
        """
        return export.standata(self, generated, tuned)

    def default_prior(self) -> pd.DataFrame:
        """Every prior that the model takes, with its default.

        Returns:
            A row for each class and coefficient that `prior` can name. "" is flat, or the prior of a broader row.

        Examples:
            >>> sorted(set(model.default_prior()["class"]))
            ['Intercept', 'b', 'sigma']
        """
        return default_table(self.assigned)

    def export(
        self,
        directory: PathLike,
        generated: Iterable[str] = (),
        *,
        tuned: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Write `model.stan` and `data.json`, which run on a bare CmdStan, and any groups' `levels.json`.

        Args:
            directory: The folder, which is created if need be.
            overwrite: Replace files of those names even if they are not an unedited export.

        Returns:
            The folder.

        Examples:
            >>> sorted(path.name for path in model.export("exported").iterdir())
            ['data.json', 'model.stan']
        """
        return export.export(self, directory, generated, tuned, overwrite)

    def from_csv(self, paths: PathLike | Iterable[PathLike] | CmdStanFit) -> Fit:
        """Read CmdStan's output for the program and data that `export` wrote.

        Args:
            paths: The CSV files, one a chain, or cmdstanpy's `CmdStanMCMC`.

        Returns:
            The fit, as if `fit` had sampled it.

        Examples:
            >>> model.from_csv(["output_1.csv", "output_2.csv"])  # doctest: +SKIP
        """
        return Fit(with_warnings(from_csv(self, paths)))

    def from_cmdstan(self, fit_or_csv_files: PathLike | Iterable[PathLike] | CmdStanFit) -> Fit:
        """Read CmdStan's output for an exported program, even one that you have edited.

        Args:
            fit_or_csv_files: cmdstanpy's `CmdStanMCMC`, or the CSV files, one a chain.

        Returns:
            The fit, with any variables that were added. If the program was edited, whatever depends on its priors
            is refused.

        Examples:
            >>> model.from_cmdstan(["output_1.csv", "output_2.csv"])  # doctest: +SKIP
        """
        return Fit(with_warnings(from_cmdstan(self, fit_or_csv_files)))

    def from_draws(self, draws: Any) -> Fit:
        """Make a fit from draws that come from elsewhere.

        Args:
            draws: A table with a column for each parameter, under its public name. `.chain` is optional, as are
                parameters that the likelihood does not use.

        Returns:
            A fit with those draws.

        Examples:
            >>> model.from_draws({"b_Intercept": [0, 0.2], "b_x": [1, 1.1], "sigma": [0.3, 0.4]}).ndraws()
            2
        """
        return Fit(supplied(self, draws))
