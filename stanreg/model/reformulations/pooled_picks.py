"""A logit for choices as operations on whole vectors, in place of the textbook's loop over the situations."""

from functools import cached_property

import numpy as np

from stanreg.core.fragment import Fragment
from stanreg.families.base import LAYOUT, Family, Known
from stanreg.families.builtin.choice import Choice
from stanreg.families.nests import Nests
from stanreg.families.picks import Picks
from stanreg.families.pools import Pools
from stanreg.model.reformulations.base import Reformulation
from stanreg.terms.scope import Build


def _offers(picks: Picks, row_count: int) -> dict[str, np.ndarray]:
    """The rows on offer at each pick. Where the worst is picked, they are read from a second, negated copy."""
    is_worst = picks.sign[picks.offered_at] < 0
    return Pools(picks.offered_at).stan_data("offer", picks.offered_row + row_count * is_worst)


def _branches(nests: Nests, known: Known, picked: np.ndarray) -> dict[str, np.ndarray]:
    """The branches of each tier of a nested logit, with those that hold the rows picked."""
    *tiers, situations = nests.tiers(known["member"], known["unit"])
    data = situations.branches.stan_data("offer")
    for number, tier in enumerate(tiers, 1):
        picked = tier.branches.of[picked]
        data |= tier.branches.stan_data(f"branch{number}")
        data[f"branch{number}_nest"] = tier.nest + 1
        data[f"picked{number}"] = picked + 1
        if number > 1:
            data[f"branch{number}_member_nest"] = tier.nest[tier.branches.of] + 1
    return data


class PooledPicks(Reformulation):
    id = "pooled_picks"
    label = "all situations at once, with a vectorised likelihood"
    latent = True

    @cached_property
    def family(self) -> Family:
        """The response's family or, in a mixture, that of its first class. All classes lay out choices alike."""
        family = self.response.family
        return family.components[0] if family.components else family

    def applies(self) -> bool:
        return isinstance(self.family, Choice) and self.family.link == "logit"

    def rewrite(self, tree: Fragment, build: Build) -> Fragment:
        family = self.family
        assert isinstance(family, Choice)
        frame = build.rows.frame
        known = self.response.known(frame)
        picks = Picks(self.response.encoded(frame), known["unit"])
        data = {"picked": picks.row + 1}
        if family.nests:
            data |= _branches(family.nests, known, picks.row)
        else:
            data |= _offers(picks, len(frame))
        if family.best_worst:
            data["pick_sign"] = picks.sign.astype(float)
        context = {"s": self.response.suffix, "family": family}
        return tree.substitute(LAYOUT, Fragment("reformulations/pooled_picks.stan.j2", context, data))
