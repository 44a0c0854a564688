"""From version 1, which named no records and stored nothing that the model had learned."""

from typing import Any

from stanreg.core.learned import Learners
from stanreg.storage.migrations.bases1 import mixed_basis
from stanreg.storage.migrations.readings1 import ordinal_categories, respelled
from stanreg.storage.records import TAG

#: A release that changes how a kind is learned moves the old function here, so that these files keep it.
LEARNERS: Learners = {
    "priors follow counts": lambda: False,
    "prior scale": lambda mad, _: mad,
    "basis": mixed_basis,
    "cancelled columns": lambda *_: [],
}
_REFORMULATIONS = {
    "Gaussian likelihood from sufficient statistics": "sufficient_statistics",
    "group effects integrated out and drawn back": "marginal_groups",
    "Gaussian process integrated out and drawn back": "marginal_process",
    "identical rows collapsed": "collapsed_rows",
    "vectorised softmax, with rows shared among threads": "vectorised_softmax threaded_rows",
    "rows shared among threads": "threaded_rows",
    "vectorised softmax": "vectorised_softmax",
    "steps as Bernoulli regressions": "bernoulli_steps",
    "nodes as Bernoulli regressions": "bernoulli_nodes",
    "one coefficient matrix": "softmax_glm",
    "group effects centred as far as the data inform them": "centred_groups",
}


def _ids(labels: list[str]) -> tuple[str, ...]:
    return tuple(one for label in labels for one in _REFORMULATIONS[label].split())


def migrate(contents: dict[str, Any]) -> None:
    model = contents["model"]
    model["family_in_formula"] = [formula.pop("own_family") for formula in model["formulas"]]
    model |= {"drop_unused_levels": True, "knots": {}}
    criteria = [one for one in contents["criteria"].values() if isinstance(one, dict)]
    for criterion in criteria:
        criterion["scored_data"] = criterion.pop("fingerprint")
    for name, records in {
        "formula": model["formulas"],
        "prior": model["priors"],
        "stanvar": model["stanvars"],
        "settings": [contents["settings"]],
        "run": [contents["info"]] if contents["info"] else [],
        "criterion": criteria,
        "scored_data": [one["scored_data"] for one in criteria],
    }.items():
        for record in records:
            record[TAG] = name
    # Of a pooled fit's further data sets, only a hash mixed with the Stan code is left.
    sampled = contents.pop("fingerprint") is not None and contents["imputations"] == 1
    contents |= {"sampled_with": [] if sampled else None, "answers": contents.pop("witness")}
    contents["reformulations"] = _ids(contents["reformulations"])
    model["inherited"] = model["inherited"] and _ids(model["inherited"])
    contents |= {"model": respelled(model), "model_as_given": model}
    contents |= {"learned": {"categories": ordinal_categories(model)}, "learners": LEARNERS}
