"""`gr(g, dist = "student")`: group-level effects with heavy tails."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanreg.core.draws import Draws
from stanreg.core.fragment import Fragment
from stanreg.core.parameter import Namer, Parameter, Section, Slot
from stanreg.terms.gaussian_block import Profile
from stanreg.terms.latent import Latent


class Tails:
    """Each level has a random scale, which makes its normal effects multivariate t.

    As in brms, all such terms of one grouping factor share the scales and their degrees of freedom.
    """

    def __init__(self, group: str, levels: int, section: Section, namer: Namer) -> None:
        self.id, self.levels = namer.count("tails"), levels
        self.df = Parameter(
            f"df_{self.id}",
            names=[namer.claim(f"df_{group}")],
            slots=[Slot("df", group=group, default="gamma(2, 0.1)", own_default=True, lower=1)],
            section=replace(section, rank=section.rank + 2),
            labels=["df"],
            comment="degrees of freedom of the group-level effects",
            scale=10.0,
        )
        comment = "standardised log precision of each level"
        dims = (f"Gdf_{self.id}",)
        spread = Parameter(f"zdf_{self.id}", "vector", dims, (levels,), comment=comment, mixing=True)
        self.parameters = [self.df, spread]
        # Standardised, the log precisions have about the same spread whatever df is, so no funnel arises.
        self._log_precisions = f"{spread.stan} * sqrt(2 / {self.df.stan})"

    def profile(self) -> Profile:
        return Profile.of_mixture(f"exp(-0.5 * {self._log_precisions})", [self.df])

    def fragment(self) -> Fragment:
        context = {"t": self.id, "log_precisions": self._log_precisions}
        data = {f"Gdf_{self.id}": self.levels}
        return Fragment("terms/group_tails.stan.j2", context, data, self.parameters, key=("tails", self.id))

    def sample(self, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """A new level's scale in each draw."""
        df = draws[self.df.names[0]]
        return np.sqrt(df / rng.chisquare(df))

    def latent(self, normals: Sequence[Latent]) -> Latent:
        """The blocks that share these scales, as one."""
        ends = np.cumsum([one.columns for one in normals]).tolist()

        def root(draws: Draws) -> np.ndarray:
            roots = [one.root(draws) for one in normals]
            whole = np.zeros((ends[-1], ends[-1], max(own.shape[2] for own in roots), len(draws)))
            for own, end in zip(roots, ends, strict=True):
                whole[end - len(own) : end, end - len(own) : end] = own
            return whole

        return Latent([name for one in normals for name in one.names], root, ends[-1], df=self.df.names[0])
