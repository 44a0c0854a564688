"""Run kruschke.py, with the same options, and draw that chapter's figures from its fits into output/."""

from pathlib import Path

import numpy as np
from kruschke import fit1, fit2, fit3, fit4, fit5, fit6
from scipy.stats import ecdf

from stanreg import mcmc_plot
from stanreg.plots.style import INK, colours, panels

OUTPUT = Path(__file__).parent / "output"


def shares_against_data(fit):
    """The observed shares beside the intercepts-only model's."""
    observed, estimated = fit.data["Y"].value_counts(normalize=True).sort_index(), first_row(fit)
    figure, (left, right) = panels(2, sharey=True)
    left.bar(estimated.index, observed, color=colours(4), alpha=0.6)
    right.bar(estimated.index, estimated["Estimate"], color=colours(4), alpha=0.6)
    right.vlines(estimated.index, estimated["Q2.5"], estimated["Q97.5"], color=INK)
    left.set(title="Sample shares", xlabel="Y", ylabel="Probability")
    right.set(title="Posterior means and 95% intervals", xlabel="Y")
    return figure


def first_row(fit):
    return fit.fitted(fit.data.head(1)).droplevel(0).rename(index=str)


def bar_alternatives(fit):
    """Four other ways to show the same four probabilities."""
    table, draws = first_row(fit), fit.posterior_epred(fit.data.head(1))[:, 0]
    labels, mean, low, high = table.index, table["Estimate"], table["Q2.5"], table["Q97.5"]
    figure, (rotated, points, faded, stacked) = panels(4)
    rotated.barh(labels, mean, color=colours(4), alpha=0.6)
    rotated.hlines(labels, low, high, color=INK)
    rotated.set(title="Rotated bars", xlabel="Probability", ylabel="Y")
    for axes, title in ((points, "Points and intervals"), (faded, "Bars that narrow with the posterior")):
        axes.errorbar(labels, mean, [mean - low, high - mean], fmt="o", color=INK, markersize=4)
        axes.set(title=title, xlabel="Y", ylabel="Probability", xlim=(-0.6, 3.6), ylim=(0, draws.max()))
    heights = np.linspace(0, draws.max(), 300)
    for k, colour in enumerate(colours(4)):
        half = 0.4 * ecdf(draws[:, k]).sf.evaluate(heights)
        faded.fill_betweenx(heights, k - half, k + half, color=colour, alpha=0.6, linewidth=0)
    stacked.stackplot(np.arange(len(draws)), draws.T, colors=colours(4), alpha=0.6, linewidth=0)
    for label, middle, share, error in zip(
        labels, mean.cumsum() - mean / 2, mean, table["Est.Error"], strict=True
    ):
        stacked.text(
            len(draws) / 2, middle, f"Y = {label}: {share:.0%} ± {2 * error:.0%}", ha="center", va="center"
        )
    stacked.set(title="Stacked, draw by draw", xlabel="Draw", xlim=(0, len(draws) - 1), ylim=(0, 1))
    return figure


def sample_sizes(fits):
    """Each coefficient's bulk and tail effective sample size."""
    figure, grid = panels(len(fits), sharex=True)
    for axes, (name, fit) in zip(grid, fits.items(), strict=True):
        table = fit.summarise_draws().filter(regex="^b_", axis=0).iloc[::-1]
        axes.plot(table["ess_bulk"], table.index, "o", label="bulk")
        axes.plot(table["ess_tail"], table.index, "s", label="tail")
        axes.set(title=name, xlabel="Effective sample size")
    grid[0].set_xlim(left=0)
    figure.legend(*grid[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=2)
    return figure


def tree_against_sequential(tree, sequential):
    """The same model twice: the intercepts agree, and the slopes change sign."""
    nodes = enumerate(("", "mub_", "muc_"), 1)
    twins = {f"{node}{x}": f"{x}[{k}]" for k, node in nodes for x in ("Intercept", "X1", "X2")}
    tables = {
        "cond_log": tree.fixef().loc[list(twins)],
        "sratio": sequential.fixef().loc[list(twins.values())],
    }
    figure, (axes,) = panels()
    for shift, (name, table) in zip((-0.15, 0.15), tables.items(), strict=True):
        spread = table[["Q2.5", "Q97.5"]].sub(table["Estimate"], axis=0).abs().T
        axes.errorbar(table["Estimate"], np.arange(9) + shift, xerr=spread, fmt="o", markersize=4, label=name)
    axes.axvline(0, color=INK, linewidth=0.5)
    axes.set_yticks(range(9), [f"{ours} / {theirs}" for ours, theirs in twins.items()])
    axes.set(xlabel="Posterior mean and 95% interval", ylim=(8.6, -0.6))
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def save(name, figure):
    OUTPUT.mkdir(exist_ok=True)
    figure.savefig(OUTPUT / f"{name}.png")
    print(f"Drew {OUTPUT / name}.png")


def coefficients(fit):
    """Histograms with a row for each category, node or threshold, and a column for each predictor."""
    names = fit.select("^b(cs)?_", regex=True)
    by_predictor = [[name for name in names if x in name] for x in ("Intercept", "X1", "X2")]
    return fit.mcmc_plot("hist", variable=np.transpose(by_predictor).ravel().tolist())


save("softmax_boundaries", fit1.plot_boundaries(seed=22))
save("softmax_coefficients", coefficients(fit1))  # Figure 22.5
save("softmax_surfaces", fit1.conditional_effects("X1:X2", surface=True, resolution=50).plot())
save("shares", fit2.plot_probabilities())
save("shares_against_data", shares_against_data(fit2))
save("shares_alternatives", bar_alternatives(fit2))

save("chain_tree", fit3.plot_tree())  # Figure 22.2
save("pairs_tree", fit4.plot_tree())
# Figures 22.6 and 22.7: each tree on its own data, then the sequential model on both.
for name, fit in {"chain": fit3, "pairs": fit4, "chain_sratio": fit5, "pairs_sratio": fit6}.items():
    save(f"{name}_boundaries", fit.plot_boundaries(ndraws=30, seed=22))
    save(f"{name}_coefficients", coefficients(fit))

save("chain_effect", fit3.conditional_effects("X1").plot())
save("chain_check", fit3.pp_check("bars", ndraws=100, seed=22))
save("chain_sratio_check", fit5.pp_check("bars", ndraws=100, seed=22))
save("sample_sizes", sample_sizes({"chain": fit3, "pairs": fit4}))
save("pairs_autocorrelation", fit4.mcmc_plot("acf", lags=5))
save("chain_against_sratio", tree_against_sequential(fit3, fit5))
# Both data sets were made from the same coefficients.
save("chain_against_pairs", mcmc_plot({"chain": fit3, "pairs": fit4}, variable="^b_", regex=True))
