"""Which models can be projected. Any other is refused by name."""

from stanreg.core.errors import ArgumentError, listing
from stanreg.core.links import CDF_LINKS
from stanreg.model.checked import CheckedModel
from stanreg.model.response import Response
from stanreg.terms.base import sort_terms
from stanreg.terms.group import Group
from stanreg.terms.offset import Offset
from stanreg.terms.population import Population
from stanreg.terms.predictor import Predictor
from stanreg.terms.smooth import Smooth

#: The families that are served, with their links.
LINKS_BY_FAMILY = {
    "gaussian": ("identity",),
    **dict.fromkeys(["bernoulli", "binomial", "cumulative", "sratio", "cratio"], CDF_LINKS),
    **dict.fromkeys(["poisson", "negbinomial", "geometric"], ("log",)),
    **dict.fromkeys(["categorical", "multinomial", "acat"], ("logit",)),
}
_SERVED_TERMS = (Population, Offset, Smooth, Group)


def _refusal(what: str, mend: str = "Refit without it") -> ArgumentError:
    return ArgumentError(
        f"varsel() cannot project {what}. {mend}, or compare a few models with loo_compare()."
    )


def check_projectable(model: CheckedModel) -> None:
    """Refuse a model with a part that has no projection here."""
    if len(model.responses) > 1:
        raise _refusal("a model of several responses", "Fit each alone")
    response = model.responses[0]
    _check_family(response)
    if response.nlpars:
        raise _refusal("a non-linear formula", "Use a linear one")
    for name, predictor in response.predictors.items():
        if not predictor.scope.dpar.main:
            raise _refusal(f"a model with a formula for {name!r}")
        _check_terms(predictor)


def _check_family(response: Response) -> None:
    family = response.family
    if family.name not in LINKS_BY_FAMILY or family.runs_user_code:
        served = listing(LINKS_BY_FAMILY, len(LINKS_BY_FAMILY))
        raise _refusal(f"the {family.name} family", f"Use one of {served}")
    links = LINKS_BY_FAMILY[family.name]
    if family.link not in links:
        raise _refusal(f"the {family.name} family with the link {family.link!r}", f"Use {listing(links)}")
    if "threshold" in family.options:
        raise _refusal(f"{family.options['threshold']} thresholds", "Use flexible ones")
    if response.fixed.get("disc", 1) != 1:
        raise _refusal("a model whose 'disc' is not 1")
    for name, addition in response.additions.items():
        if name == "thres" and "gr" in addition.nodes:
            raise _refusal("thres(gr = )")
        if name == "weights" and addition.options.get("survey"):
            raise _refusal("a model with weights(survey = TRUE), since its folds ignore the design")
        if name == "rate" and family.name != "poisson":
            raise _refusal(f"rate() in the {family.name} family", "Write offset(log(exposure))")
        if name not in ("weights", "trials", "rate", "thres"):
            raise _refusal(f"a response with {name}()")


def _check_terms(predictor: Predictor) -> None:
    for kind, claimed in sort_terms(predictor.formula).items():
        if claimed.terms and kind not in _SERVED_TERMS:
            raise _refusal(claimed.text().removeprefix("0 + "))
    for term in predictor.terms_of(Group):
        if not term.ordinary or term.grouping.by_variables or term.grouping.root is not None:
            raise _refusal(
                f"the effects over {term.grouping.name!r}, which have by, cov, dist, mo() or cs()",
                "Use a plain term such as (1 + x | g)",
            )
