"""A model and its sampler's settings, from options that are all text."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from stanreg.cli.arguments import SAMPLER
from stanreg.core.errors import ArgumentError, FamilyError, PriorError, suggestion
from stanreg.families.registry import family
from stanreg.fit.model import Model
from stanreg.formula.bf import bf, both_sides
from stanreg.formula.nodes import variables
from stanreg.priors.prior import Prior, Priors, as_priors, prior

_ADDRESS = ("class", "coef", "group", "resp", "dpar", "nlpar", "lb", "ub", "tag")
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
#: Skips what is quoted or in brackets, and captures a key before its `=`.
_KEY = re.compile(rf"(?<![\w]){_QUOTED}|\([^()]*\)|(?:^|[,;\s])\s*(\w+)\s*=")


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def read_prior(text: str) -> Prior | Priors:
    """From `normal(0, 5), class=b, coef=x`, which may be wrapped in `prior(...)` as in R or Python."""
    inner = wrapped[1] if (wrapped := re.fullmatch(r"\s*(?:set_)?prior\((.*)\)\s*", text, re.S)) else text
    keys = [found for found in _KEY.finditer(inner) if found[1]]
    ends = [*(found.start() for found in keys), len(inner)]
    address: dict[str, Any] = {}
    for found, end in zip(keys, ends[1:], strict=True):
        key = found[1].removesuffix("_")
        if key not in _ADDRESS or key in address:
            raise PriorError(
                f"The prior {text!r} cannot take this {key!r}. {suggestion(key, set(_ADDRESS) - set(address))}"
            )
        address[key] = _unquoted(inner[found.end() : end])
    return prior(_unquoted(inner[: ends[0]]), address.pop("class", "b"), **address)


def read_tree(text: str) -> Any:
    """Nested pairs from `(a, (b, 'c, d'))`."""

    def as_json(found: re.Match[str]) -> str:
        return {"(": "[", ")": "]", ",": ","}.get(found[0]) or json.dumps(_unquoted(found[0]))

    def nested(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(nested, node))
        return int(node) if re.fullmatch(r"[1-9]\d{0,9}", node) else node

    try:
        return nested(json.loads(re.sub(rf"[(),]|{_QUOTED}|[^(),\s][^(),]*", as_json, text)))
    except (ValueError, RecursionError):
        raise FamilyError(f"A tree is nested pairs such as '(a, (b, c))', not {text[:200]!r}.") from None


def _pairs(flag: str, texts: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not key.isidentifier() or key in found:
            raise ArgumentError(f"{flag} takes NAME=VALUE, once for each name; not {text!r}.")
        found[key] = value
    return found


class Description:
    """All of a model but its data, from `formula` and the options of `MODEL`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        own: dict[str, Any] = _pairs("--family-option", options.get("family_option", ()))
        own |= {key: options[key] for key in ("link", "refcat", "tree") if key in options}
        if "tree" in own:
            own["tree"] = read_tree(own["tree"])
        for key in own.keys() & {"nests", "ranked"}:
            try:
                own[key] = json.loads(own[key])
            except (ValueError, RecursionError):
                raise ArgumentError(
                    f"""{key}= takes JSON, as in ranked=true or 'nests={{"public": ["bus", "train"]}}'."""
                ) from None
        name, texts = options.get("family", "gaussian"), [options["formula"], *options.get("also", ())]
        try:
            self.family = family(name, **own)
        except TypeError as error:
            raise FamilyError(f"The options do not suit the {name} family: {error}.") from None
        fixed: dict[str, Any] = _pairs("--fix", options.get("fix", ()))
        try:
            fixed = {key: float(value) for key, value in fixed.items()}
            # Every option of bf() is named, so that --fix cannot set one.
            self.formula = bf(
                *texts, nl=options.get("nl", False), rescor=None, family=None, center=True, cmc=None, mecor=None,
                **fixed,
            )  # fmt: skip
        except (TypeError, ValueError):
            raise ArgumentError(f"--fix takes a parameter and a number, not {options['fix']}.") from None
        self.priors = as_priors([read_prior(text) for text in options.get("prior", ())])
        self.sample_prior = options.get("sample_prior", "no")
        #: The names that may be columns.
        self.names = {name for text in texts for side in both_sides(text) for name in variables(side)}
        self.names |= {*self.family.columns(), *self.family.unit_keys}
        if any(re.search(r"(?<![\w.])\.(?![\w.])", text) for text in texts):
            self.names.add(".")

    def model(self, frame: pd.DataFrame) -> Model:
        return Model(self.formula, frame, self.family, prior=self.priors, sample_prior=self.sample_prior)


def fit_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Model.fit`, from the options of `SAMPLER`."""
    chosen = {key: options[key] for key in SAMPLER if key in options}
    control = {key: chosen.pop(key) for key in ("adapt_delta", "max_treedepth") if key in chosen}
    return chosen | {"control": control or None, "silent": options["quiet"]}
