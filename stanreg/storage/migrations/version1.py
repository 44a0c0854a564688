"""From version 1, which named no records and stored nothing that the model had learned."""

from typing import Any

from stanreg.core.learned import Learners
from stanreg.storage.records import TAG

#: A release that changes how a kind is learned moves the old function here, so that these files keep it.
LEARNERS: Learners = {
    "priors follow counts": lambda: False,
}


def migrate(contents: dict[str, Any]) -> None:
    model = contents["model"]
    model["family_in_formula"] = [formula.pop("own_family") for formula in model["formulas"]]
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
    contents |= {"learned": {}, "learners": LEARNERS}
