"""Chapter 22 of Kurz's "Doing Bayesian Data Analysis in brms and the tidyverse", on simulated data.

The numbers in the headings are those of its fits.
"""

import pandas as pd
from datasets import chain_data, pairs_data, sampler_options, show, softmax_data

from stanreg import brm, compare_trees, custom_family, loo_compare, prior, stanvar

options = sampler_options(__doc__)
slopes, intercepts = prior("normal(0, 20)", class_="b"), prior("normal(0, 20)", class_="Intercept")
wide = slopes + intercepts
origin = pd.DataFrame({"X1": [0.0], "X2": [0.0]})

# Softmax regression. A prior without dpar= covers every category.
d1 = softmax_data()
fit1 = brm("Y ~ 0 + Intercept + X1 + X2", d1, family="categorical", prior=slopes, **options)
show("22.1: softmax", fit1)
show("22.1: modes and highest-density intervals", fit1.posterior_summary(point="mode", interval="hdi"))
corners = pd.DataFrame({"X1": [-2, -2, 2, 2], "X2": [-2, 2, -2, 2]}).set_index(["X1", "X2"], drop=False)
show("22.1: probabilities at the corners", fit1.fitted(corners)["Estimate"].unstack())

fit2 = brm("Y ~ 1", d1, family="categorical", prior=intercepts, **options)
show("22.2: intercepts only", fit2)
show("22.2: probabilities", fit2.fitted(origin))

# Conditional logistic regression. Each tree is one argument.
d3, d4 = chain_data(), pairs_data()
fit3 = brm("Y ~ X1 + X2", d3, family="cond_log_1", prior=wide, **options)
show("22.3: the tree (1, (2, (3, 4)))", fit3)
show("22.3: WAIC", fit3.waic())
show("22.3: probabilities at the origin", fit3.fitted(origin))

fit4 = brm("Y ~ X1 + X2", d4, family="cond_log_2", prior=wide, **options)
show("22.4: the tree ((1, 2), (3, 4))", fit4)
show("22.4: WAIC", fit4.waic())
show(
    "22.3 and 22.4: effective sample sizes", pd.concat({3: fit3.summarise_draws(), 4: fit4.summarise_draws()})
)
show("22.4: autocorrelations", fit4.autocorrelation(lags=5).head(12))

# The same two models as custom families. The Stan density is all that they need.
DENSITIES = {
    "chain": """
        real chain_lpmf(int y, real mu, real mub, real muc) {
          real total = bernoulli_logit_lpmf(y == 1 | mu);
          if (y > 1) total += bernoulli_logit_lpmf(y == 2 | mub);
          if (y > 2) total += bernoulli_logit_lpmf(y == 3 | muc);
          return total;
        }""",
    "pairs": """
        real pairs_lpmf(int y, real mu, real mub, real muc) {
          if (y <= 2) return log_inv_logit(mu) + bernoulli_logit_lpmf(y == 1 | mub);
          return log1m_inv_logit(mu) + bernoulli_logit_lpmf(y == 3 | muc);
        }""",
}
# A custom family keeps brms's rule: each parameter after mu is named in its own priors.
wide_by_node = wide + [
    prior("normal(0, 20)", class_=class_, dpar=dpar)
    for class_ in ("b", "Intercept")
    for dpar in ("mub", "muc")
]
for name, data, built_in in (("chain", d3, fit3), ("pairs", d4, fit4)):
    custom = brm(
        "Y ~ X1 + X2",
        data,
        family=custom_family(
            name, ["mu", "mub", "muc"], links="identity", type="int", specials="categorical"
        ),
        stanvars=stanvar(scode=DENSITIES[name], block="functions"),
        prior=wide_by_node,
        **options,
    )
    show(f"The custom family {name}", custom)
    show("Its probabilities at the origin", custom.fitted(origin))
    show("Against the built-in tree", loo_compare({"custom": custom, "built in": built_in}, criterion="waic"))

# The chain is also a sequential ordinal model, with the slopes' signs reversed. The other tree is not.
fit5 = brm("Y ~ cs(X1) + cs(X2)", d3, family="sratio", prior=wide, **options)
show("22.5: stopping ratios", fit5)
show("22.3 and 22.5: coefficients", pd.concat({"cond_log_1": fit3.fixef(), "sratio": fit5.fixef()}))
show("22.3 against 22.5", loo_compare({"cond_log_1": fit3, "sratio": fit5}, criterion="waic"))

fit6 = brm("Y ~ cs(X1) + cs(X2)", d4, family="sratio", prior=wide, **options)
show("22.6: stopping ratios for the wrong tree", fit6)
show("22.4 against 22.6", loo_compare({"cond_log_2": fit4, "sratio": fit6}, criterion="waic"))

# The tree need not be known beforehand.
ranking = compare_trees("Y ~ X1 + X2", d4, prior=wide, **options)
show("All 15 trees for the data of 22.4", ranking)
