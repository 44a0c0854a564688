"""What each guide must find. A function gets the variables that its page's code has left, and the page's `Claims`."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace as Page
from typing import Any

import numpy as np
import pandas as pd

from docs.guides.claims import Claims


def _coefficients_agree(claims: Claims, fit: Any, coefficients: Mapping[str, str]) -> None:
    draws = fit.fixef(summary=False)
    for name, coefficient in coefficients.items():
        claims.agrees(name, draws[coefficient])


def _coefficient(fit: Any, name: str, transform: Callable[[Any], Any] = np.asarray) -> pd.Series:
    """The median and the 95% interval, as a row of a table of effects."""
    quantiles = transform(np.quantile(fit.fixef(summary=False)[name], [0.5, 0.025, 0.975]))
    return pd.Series(quantiles, ["estimate", "conf_low", "conf_high"])


def _no_clear_difference(comparison: pd.DataFrame) -> bool:
    return bool((-comparison["elpd_diff"] <= 2 * comparison["se_diff"]).all())


def nominal(page: Page, claims: Claims) -> None:
    softmax = {
        "Softmax: income, full time": "mufulltime_income",
        "Softmax: children, full time": "mufulltime_childrenpresent",
        "Softmax: income, part time": "muparttime_income",
        "Softmax: children, part time": "muparttime_childrenpresent",
    }
    _coefficients_agree(claims, page.softmax, softmax)
    tree = {
        "Tree: children, working": "childrenpresent",
        "Tree: children, full time if working": "mub_childrenpresent",
    }
    _coefficients_agree(claims, page.tree, tree)
    claims.holds("None does here", _no_clear_difference(page.comparison) and _no_clear_difference(page.trees))
    claims.holds("Nothing is flagged", not page.softmax.check()["flagged"].any())
    children = page.effects.query("term == 'children'").set_index("category")
    lowered = "by {} percentage points (95% credible interval {} to {})"
    claims.quotes_interval(lowered, children.loc["fulltime"], times=-100)
    claims.quotes_interval("at home by {} points ({} to {})", children.loc["home"], times=100)


def likert(page: Page, claims: Claims) -> None:
    common = {
        "Woman": "genderwoman",
        "Age": "age",
        "Panic against anger": "itempanic",
        "Third threshold": "Intercept[3]",
    }
    _coefficients_agree(claims, page.common, common)
    claims.quotes("{}% of the unexplained", 100 * page.common.icc()["estimate"].item(), within=0.5)
    clear = page.departures.query("conf_low > 0 or conf_high < 0")["hypothesis"]
    claims.holds("Two items stand out", len(clear) == 2 and clear.str.contains("panic|blue").all())
    gaps = page.gaps.set_index("item")
    higher = "{} points higher than men did on the six-point scale (95% credible interval {} to {})"
    claims.quotes_interval(higher, gaps.loc["panic"])
    claims.quotes_interval("the difference was {} ({} to {})", gaps.loc["blue"])


def trial(page: Page, claims: Claims) -> None:
    question = {"variables": "arm", "by": "month", "summary": False}
    for month, draws in zip((2, 4, 6, 8), page.mmrm.avg_comparisons(**question).T, strict=True):
        claims.agrees(f"Effect at {month} months", draws)
    claims.agrees("At 8 months, random intercepts", page.intercepts.avg_comparisons(**question)[:, -1])
    effects = page.effects.set_index("month")
    completers = page.tables["Completers only"].iloc[0]
    is_doubled = completers["estimate"] < 2 * effects["estimate"][2]
    claims.holds("doubled the effect at two months", is_doubled and completers["conf_high"] < 0)
    claims.quotes_interval("by {} points (95% credible interval {} to {})", effects.loc[2], times=-1)
    claims.quotes_interval("shrunk to {} points ({} to {})", effects.loc[8], times=-1)


def reaction_times(page: Page, claims: Claims) -> None:
    full = {"Stimulus": "Cstimulussum1", "Group": "Cgroupsum1", "Interaction": "Cstimulussum1:Cgroupsum1"}
    _coefficients_agree(claims, page.full, full)
    claims.near("Bayes factor for groups", page.for_groups, within=0.6)
    claims.near("Bayes factor for the interaction", page.for_interaction[0.1], within=0.2)
    claims.quotes("by about {} to 1", page.for_groups, within=0.4)
    claims.holds("a factor between 1 and 3", all(1 < factor < 3 for factor in page.for_interaction.values()))
    claims.quotes("(Bayes factor {})", page.for_interaction[0.1], within=0.15)
    simple = page.simple.set_index("stimulus")
    faster = "{} ms faster than other students (95% credible interval {} to {})"
    claims.quotes_interval(faster, simple.loc["auditory"])
    claims.quotes_interval("flashes {} ms faster ({} to {})", simple.loc["visual"])


def survival(page: Page, claims: Claims) -> None:
    cox = {"Therapy": "therapytamoxifen", "Nodes": "log2nodes", "Receptors": "log2pgrP1", "Size": "IsizeD10"}
    _coefficients_agree(claims, page.fit, cox)
    claims.near("Gain in the chance of five years", page.chance["estimate"].item(), within=0.01)
    checks = page.first.check().set_index("check")
    claims.holds("No check is flagged", not checks["flagged"].any())
    claims.holds("The one that comes nearest", checks["p"].idxmin() == "proportional hazards in grade")
    ratio = _coefficient(page.fit, "therapytamoxifen", np.exp)
    claims.quotes_interval("hazard ratio of {} (95% credible interval {} to {})", ratio)
    claims.quotes_interval("{} percentage points higher ({} to {})", page.chance, times=100)


def ecology(page: Page, claims: Claims) -> None:
    claims.agrees("Straight: 100 m higher", 100 * page.straight.fixef(summary=False)["height"])
    _coefficients_agree(claims, page.straight, {"Straight: 1996": "year1996", "Straight: 1997": "year1997"})
    log_ratio = page.fit.avg_comparisons(
        variables={"height": (420, 500)}, comparison="lnratio", summary=False
    )
    claims.agrees("Smooth: 500 m against 420 m", log_ratio)
    claims.holds("Nothing is flagged now", not page.fit.check()["flagged"].any())
    claims.holds("The two predict equally well", _no_clear_difference(page.loo_compare(page.scores)))
    fewer = "carried {} times as many ticks as chicks at 420 m (95% credible interval {} to {})"
    claims.quotes_interval(fewer, page.ratios.iloc[0])
    claims.quotes_interval("were {} times those of 1995 ({} to {})", page.ratios.iloc[1])


def surveys(page: Page, claims: Claims) -> None:
    weighted = {"Religion very important": "religionvery", "Male": "genderMale", "Urban": "urbanurban"}
    _coefficients_agree(claims, page.weighted, weighted)
    _coefficients_agree(claims, page.model, {"Poll: graduate": "graduate"})
    claims.agrees("Poll: ten points for Obama", 10 * page.model.fixef(summary=False)["obama"])
    claims.near("Poststratified share", page.nation["estimate"].item(), within=0.005)
    shares = page.shares.set_index("religion")
    very = "{}% of Canadians to whom religion was very important supported a ban (95% credible interval {} to {})"
    claims.quotes_interval(very, shares.loc["very"], times=100)
    claims.quotes_interval(
        "{}% of those to whom it was not important ({} to {})", shares.loc["not"], times=100
    )
    claims.holds("less than half as large", page.errors["model"] < 0.5 * page.errors["poll"])
    claims.quotes_interval(
        "{}% of voters chose Trump (95% credible interval {} to {})", page.nation, times=100
    )


def meta_analysis(page: Page, claims: Claims) -> None:
    _coefficients_agree(claims, page.pooled, {"Mean log risk ratio": "Intercept"})
    heterogeneity = page.pooled.icc()["estimate"].item()
    claims.near("τ", np.median(page.pooled.draws["sd_trial__Intercept"]), within=0.07)
    claims.near("I²", heterogeneity, within=0.02)
    slope = page.moderated.fixef().index[1]
    _coefficients_agree(claims, page.moderated, {"Ten degrees of latitude": slope})
    ratio = _coefficient(page.pooled, "Intercept", np.exp)
    claims.quotes_interval("tuberculosis of {} (95% credible interval {} to {})", ratio)
    claims.quotes("I² = {}%", 100 * heterogeneity, within=0.5)
    claims.quotes_interval("fell by {} ({} to {})", _coefficient(page.moderated, slope), times=-1)


def prediction(page: Page, claims: Claims) -> None:
    claims.near("Full model: left-out RMSE", page.full.score()["rmse"], within=0.02)
    claims.near("Full model: test RMSE", page.errors["full"], within=0.02)
    claims.near("Five terms: test RMSE", page.errors["small"], within=0.02)
    coefficients = page.small.fixef()["Estimate"]
    claims.near("Five terms: waist", coefficients["waist"], within=0.01)
    claims.near("Five terms: height", coefficients["height"], within=0.01)
    is_same = set(page.small.terms) == {"height", "waist", "hip", "thigh", "forearm"}
    claims.holds("Height and the girths of the waist, hips, thigh and forearm", is_same)
    claims.holds("none is suggested", "more than 10" in repr(page.selection))
    errors = "error of {} kg, against {} kg"
    claims.quotes(errors, page.errors["small"], page.errors["full"], within=0.02)


def choices(page: Page, claims: Claims) -> None:
    claims.agrees("Plain: a guilder less", -page.plain.fixef(summary=False)["price"])
    plain = {"Plain: hours": "hours", "Plain: changes": "change", "Plain: discomfort": "discomfort"}
    _coefficients_agree(claims, page.plain, plain)
    _coefficients_agree(claims, page.mixed, {"Mixed: hours": "hours", "Mixed: changes": "change"})
    claims.agrees("Mixed: SD of hours", page.mixed.draws["sd_person__hours"])
    claims.agrees("Mixed: SD of the price's log weight", page.mixed.draws["sd_person__log_price"])
    swept = page.fares.query("ticket == 'fast'").set_index("price")["estimate"]
    markets = (page.market.assign(price=[30, fare]) for fare in swept.index)
    alone = [page.mixed.market_shares(newdata=one).set_index("ticket")["estimate"]["fast"] for one in markets]
    claims.holds("as the fast one's fare rises", np.allclose(swept, alone, atol=0.005))
    hour = page.spread.query("term == 'hours'").set_index("quantile")
    claims.quotes("{}% of people prefer a longer", 100 * hour["share_positive"][0.5], within=1)
    claims.holds("three times as highly", 2.7 < hour["estimate"][0.25] / hour["estimate"][0.5] < 3.5)
    median = "would pay {} guilders to save an hour (95% credible interval {} to {})"
    claims.quotes_interval(median, hour.loc[0.5], times=-1)
    claims.quotes_interval("more than {} guilders ({} to {})", hour.loc[0.25], times=-1)


def many_models(page: Page, claims: Claims) -> None:
    _coefficients_agree(claims, page.adjusted, {"Adjusted effect": "cbt"})
    assurance = page.assurance.set_index("size")
    for size, row in assurance.iterrows():
        # Three quarters of a 95% interval's width are three standard errors of the simulation.
        within = 0.75 * (row["conf_high"] - row["conf_low"])
        claims.near(f"Assurance with {size} women", row["estimate"], within)
    estimate = "estimate of {} pounds (95% credible interval {} to {})"
    claims.quotes_interval(estimate, _coefficient(page.adjusted, "cbt"))
    claims.quotes_interval("chance of {}% ({} to {}) of showing", assurance.loc[200], times=100)


def readme(page: Page, claims: Claims) -> None:
    children = page.fit.fixef()["Estimate"]["mufulltime_childrenpresent"]
    claims.near("Children, full time", children, within=0.15)


#: By the name of the page, in the order of the manual.
CHECKS = {
    "nominal": nominal,
    "likert": likert,
    "trial": trial,
    "reaction-times": reaction_times,
    "survival": survival,
    "ecology": ecology,
    "surveys": surveys,
    "meta-analysis": meta_analysis,
    "prediction": prediction,
    "choices": choices,
    "many-models": many_models,
    "readme": readme,
}
