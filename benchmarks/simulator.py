"""The market simulator's calls on a conjoint study of 1,000 respondents: python -m benchmarks.simulator."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import stanreg
from benchmarks.workloads import columns, conjoint

RESPONDENTS = 1000
DRAWS = 4000
ATTRIBUTES = 6
PRICE = "x1"
#: Four products, described by their attributes alone.
SCENARIO = pd.DataFrame(
    np.random.default_rng(1).normal(size=(4, ATTRIBUTES)), columns=columns(ATTRIBUTES).split(" + ")
)
SCENARIO["alternative"] = range(4)
DEARER = SCENARIO.assign(**{PRICE: SCENARIO[PRICE] + [0.5, 0, 0, 0]})


def conjoint_fit(respondents: int = RESPONDENTS) -> stanreg.Fit:
    """A mixed logit in willingness-to-pay space. Its draws are made up, since their values do not change the time."""
    rng = np.random.default_rng(0)
    data = conjoint(rng, respondents, count=ATTRIBUTES)
    data["segment"] = data.person % 3
    formula = f"y ~ {columns(ATTRIBUTES)} + (0 + {columns(ATTRIBUTES)} | person)"
    model = stanreg.Model(formula, data, stanreg.choice("situation", "alternative", price=PRICE))
    names = [name for parameter in model.parameters for name in parameter.names if name]
    usual = {"b": (-0.7, 0.03), "sd": (0.7, 0.03), "cor": (0.2, 0.03), "r": (0, 0.7)}
    centres, spreads = np.transpose([usual[name.partition("_")[0]] for name in names])
    return model.from_draws(pd.DataFrame(rng.normal(centres, spreads, (DRAWS, len(names))), columns=names))


#: Each row's name, and its call on that fit.
CALLS: dict[str, Callable[[stanreg.Fit], Any]] = {
    "`market_shares` of one scenario, for all respondents": lambda fit: fit.market_shares(
        newdata=SCENARIO, group_effects="include"
    ),
    "`market_shares` of one scenario, by segment": lambda fit: fit.market_shares(
        newdata=SCENARIO, by="segment"
    ),
    "`market_shares` of one scenario, for the population": lambda fit: fit.market_shares(newdata=SCENARIO),
    "`price_sweep`, 11 prices": lambda fit: fit.price_sweep(PRICE, 0, newdata=SCENARIO),
    "`surplus`": lambda fit: fit.surplus(DEARER, newdata=SCENARIO),
    "`wtp`, quantiles": lambda fit: fit.wtp(quantiles=[0.1, 0.5, 0.9]),
    "`part_worths` of each respondent": lambda fit: fit.part_worths("person"),
    "`importances`": lambda fit: fit.importances(),
}


def main() -> None:
    fit = conjoint_fit()
    for name, call in CALLS.items():
        clock = time.perf_counter()
        processor = time.process_time()
        call(fit)
        print(
            f"{name}: {time.perf_counter() - clock:.2f} s, {time.process_time() - processor:.2f} s of processor"
        )


if __name__ == "__main__":
    main()
