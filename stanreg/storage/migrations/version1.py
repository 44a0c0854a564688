"""From version 1, which named no records and stored nothing that the model had learned."""

from typing import Any

from stanreg.core.learned import Learners
from stanreg.model.defaults import median_and_mad
from stanreg.storage.migrations.bases1 import mixed_basis
from stanreg.storage.migrations.readings1 import ordinal_categories, respelled
from stanreg.storage.records import TAG

#: The key under which the migrated contents keep the model's arguments as the user wrote them.
AS_GIVEN = "model_as_given"
#: A release that changes how a kind is learned moves the old function here, so that these files keep it.
LEARNERS: Learners = {
    # Each row of a table of counts counted once in the default priors and in centring.
    "median and MAD": lambda values, _: median_and_mad(values, None),
    "mean offset": lambda offsets, _: offsets.mean(),
    "means": lambda columns, _: columns.mean(axis=0),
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
    return tuple(name for label in labels for name in _REFORMULATIONS[label].split())


def migrate(contents: dict[str, Any]) -> None:
    model = contents["model"]
    model["family_in_formula"] = [formula.pop("own_family") for formula in model["formulas"]]
    model |= {"drop_unused_levels": True, "knots": {}}
    criteria = [stored for stored in contents["criteria"].values() if isinstance(stored, dict)]
    for criterion in criteria:
        criterion["scored_data"] = criterion.pop("fingerprint")
    for name, records in {
        "formula": model["formulas"],
        "prior": model["priors"],
        "stanvar": model["stanvars"],
        "settings": [contents["settings"]],
        "run": [contents["info"]] if contents["info"] else [],
        "criterion": criteria,
        "scored_data": [criterion["scored_data"] for criterion in criteria],
    }.items():
        for record in records:
            record[TAG] = name
    # Of a pooled fit's further data sets, only a hash mixed with the Stan code is left.
    sampled = contents.pop("fingerprint") is not None and contents["imputations"] == 1
    contents |= {"sampled_with": [] if sampled else None, "answers": contents.pop("witness")}
    contents["reformulations"] = _ids(contents["reformulations"])
    model["inherited"] = model["inherited"] and _ids(model["inherited"])
    contents |= {"model": respelled(model), AS_GIVEN: model}
    contents |= {"learned": {"categories": ordinal_categories(model)}, "learners": LEARNERS}
