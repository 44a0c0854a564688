"""What the search for modes found, in words."""

import numpy as np

from stanreg.engine.modes import LEAST_SHARE
from stanreg.posterior.state import FitState

#: Chains that started in different modes move between them if no R-hat is above this.
_MIXED = 1.01
#: They do so too, if slowly, where no median differs between them by this many sds.
_APART = 0.5
#: The most parameters by which a mode is described.
_SHOWN = 3


def _percent(share: float) -> str:
    if share < 0.01:
        return "under 1%"
    if share > 0.99:
        return "over 99%"
    return f"{share:.0%}"


def search_text(fit: FitState) -> str:
    """The summary's line on the search. There is none for draws that were not sampled here."""
    info = fit.info
    if info is None or info.algorithm == "fixed_param":
        return ""
    if info.one_mode:
        return f"one, since {info.one_mode}, so there was no search"
    if not info.starts_tried:
        if fit.settings.init is not None:
            return "not searched for; the chains started at init"
        return "not searched for" if fit.sampled else ""
    shares = info.mode_shares
    text = f"{len(shares)} found from {info.starts_tried} chosen and dispersed starts"
    if len(shares) > 1:
        text += f"; the main one holds {_percent(shares[0])} of the mass"
    return f"{text};\na search can miss a mode that few starts lead to"


def _gaps(draws: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """How far each parameter differs between the modes, in sds within a chain; -1 for a constant.

    `draws` is parameters x chains x draws, and `medians` is modes x parameters.
    """
    sds = draws.std(axis=2).mean(axis=1).clip(1e-300)
    is_constant = np.ptp(draws, axis=(1, 2)) == 0
    return np.where(is_constant, -1, np.ptp(medians, axis=0) / sds)


def _telling_parameters(gaps: np.ndarray) -> list[int]:
    """The positions of the few parameters that differ most between the modes."""
    widest = np.argsort(-gaps, kind="stable")[:_SHOWN]
    return [k for k in widest if gaps[k] >= min(1, gaps.max())]


def mode_problems(fit: FitState) -> list[str]:
    """A paragraph with each mode's place and share, if several matter and the chains do not move between them."""
    info = fit.info
    if info is None or not info.chain_modes:
        return []
    mode_of_chain = np.array(info.chain_modes[: fit.draws.chains])
    sampled = [mode for mode in range(len(info.mode_shares)) if mode in mode_of_chain]
    if not sampled:
        return []
    without_chain = np.delete(info.mode_shares, sampled)
    missed = list(without_chain[without_chain >= LEAST_SHARE])
    if not missed and (len(sampled) == 1 or not (fit.convergence["rhat"] > _MIXED).any()):
        return []
    draws = fit.draws.by_chain(fit.headline)
    chains_of_mode = [np.flatnonzero(mode_of_chain == mode) for mode in sampled]
    medians = np.array([np.median(draws[:, chains], axis=(1, 2)) for chains in chains_of_mode])
    gaps = _gaps(draws, medians)
    if not missed and gaps.max() < _APART:  # R-hat has its own warning, whose remedy is the right one.
        return []
    shown = _telling_parameters(gaps)
    parts = []
    for mode, chains, median in zip(sampled, chains_of_mode, medians, strict=True):
        place = ", ".join(f"{fit.headline[k]} = {median[k]:.3g}" for k in shown)
        part = f"{_percent(info.mode_shares[mode])} of the mass at {place}"
        if len(sampled) > 1:
            part += f" (chain {', '.join(map(str, chains + 1))})"
        parts.append(part)
    if missed:
        parts.append(f"{_percent(sum(missed))} in {len(missed)} without a chain")
    return [
        f"The posterior has several modes: about {'; '.join(parts)}. The draws do not weigh them by mass, so no "
        "estimate or interval describes the whole. Rule modes out with a bound or a prior, or change the model."
    ]
