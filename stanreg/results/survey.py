"""What the summary and the warnings say of a survey's design."""

from stanreg.posterior.state import FitState

#: With fewer degrees of freedom, a 95% interval that takes the sandwich variance as known covers less than 92%.
_FEW_DEGREES_OF_FREEDOM = 10


def design_notes(fit: FitState) -> list[tuple[str, str]]:
    """The summary's line on the design, if there is one."""
    design = fit.model.design
    if design is None or fit.model.sample_prior == "only":
        return []
    treatment = (
        "draws adjusted to its sandwich variance" if fit.info else "supplied draws are not adjusted to it"
    )
    sizes = f"{len(design.stratum_of)} sampling units"
    if len(design.stratum_labels) > 1:
        sizes += f" in {len(design.stratum_labels)} strata"
    return [("Design", f"{sizes}; {treatment}")]


def design_problems(fit: FitState) -> list[str]:
    """A warning if there are too few clusters to estimate the variance of the parameters."""
    design = fit.model.design
    if design is None or fit.model.sample_prior == "only":
        return []
    if design.degrees_of_freedom >= max(_FEW_DEGREES_OF_FREEDOM, len(fit.headline)):
        return []
    return [
        f"The design has {design.degrees_of_freedom} degrees of freedom (clusters less strata) for "
        f"{len(fit.headline)} parameters, so its variance is poorly known and intervals are too narrow. "
        "Fit fewer terms, or model the clusters with group-level terms."
    ]
