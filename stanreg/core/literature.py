"""The papers behind the public functions. `entry_point` lists them in each one's docstring."""

_BRMS = (
    "Bürkner (2017). brms: an R package for Bayesian multilevel models using Stan. "
    "Journal of Statistical Software 80(1), 1–28."
)
_STAN = (
    "Carpenter and others (2017). Stan: a probabilistic programming language. "
    "Journal of Statistical Software 76(1), 1–32."
)
_SURVEYS = (
    "For survey weights: Williams and Savitsky (2021). Uncertainty estimation for pseudo-Bayesian inference under "
    "complex sampling. International Statistical Review 89(1), 72–107."
)
_R_HAT = (
    "Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and localization: an "
    "improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16(2), 667–718."
)
_DIRECTION = (
    "Makowski, Ben-Shachar, Chen and Lüdecke (2019). Indices of effect existence and significance in the Bayesian "
    "framework. Frontiers in Psychology 10, 2767."
)
_SAVAGE_DICKEY = (
    "Wagenmakers, Lodewyckx, Kuriyal and Grasman (2010). Bayesian hypothesis testing for psychologists: a tutorial "
    "on the Savage–Dickey method. Cognitive Psychology 60(3), 158–189."
)
_ICC = (
    "Nakagawa, Johnson and Schielzeth (2017). The coefficient of determination R² and intra-class correlation "
    "coefficient from generalized linear mixed-effects models revisited and expanded. "
    "Journal of the Royal Society Interface 14(134), 20170213."
)
_I_SQUARED = (
    "Higgins and Thompson (2002). Quantifying heterogeneity in a meta-analysis. "
    "Statistics in Medicine 21(11), 1539–1558."
)
_EFFECTS = (
    "Arel-Bundock, Greifer and Heiss (2024). How to interpret statistical models using marginaleffects for R and "
    "Python. Journal of Statistical Software 111(9), 1–32."
)
_CHOICES = "Train (2009). Discrete Choice Methods with Simulation, 2nd edition. Cambridge University Press."
_WORKFLOW = (
    "Gabry, Simpson, Vehtari, Betancourt and Gelman (2019). Visualization in Bayesian workflow. "
    "Journal of the Royal Statistical Society A 182(2), 389–402."
)
_QUANTILE_RESIDUALS = (
    "Dunn and Smyth (1996). Randomized quantile residuals. "
    "Journal of Computational and Graphical Statistics 5(3), 236–244."
)
_PIVOTS = (
    "Johnson (2007). Bayesian model assessment using pivotal quantities. Bayesian Analysis 2(4), 719–734."
)
_LOO = (
    "Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out cross-validation and "
    "WAIC. Statistics and Computing 27(5), 1413–1432."
)
_PSIS = (
    "Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. "
    "Journal of Machine Learning Research 25(72), 1–58."
)
_MOMENT_MATCHING = (
    "For moment matching: Paananen, Piironen, Bürkner and Vehtari (2021). Implicitly adaptive importance sampling. "
    "Statistics and Computing 31, 16."
)
_WAIC = (
    "Watanabe (2010). Asymptotic equivalence of Bayes cross validation and widely applicable information criterion "
    "in singular learning theory. Journal of Machine Learning Research 11, 3571–3594."
)
_FUTURE = (
    "Bürkner, Gabry and Vehtari (2020). Approximate leave-future-out cross-validation for Bayesian time series "
    "models. Journal of Statistical Computation and Simulation 90(14), 2499–2523."
)
_SUBSAMPLE = (
    "Magnusson, Andersen, Jonasson and Vehtari (2020). Leave-one-out cross-validation for Bayesian model comparison "
    "in large data. Proceedings of Machine Learning Research 108, 341–351."
)
_R_SQUARED = (
    "Gelman, Goodrich, Gabry and Vehtari (2019). R-squared for Bayesian regression models. "
    "The American Statistician 73(3), 307–309."
)
_STACKING = (
    "Yao, Vehtari, Simpson and Gelman (2018). Using stacking to average Bayesian predictive distributions. "
    "Bayesian Analysis 13(3), 917–1007."
)
_PROJECTION = (
    "Piironen, Paasiniemi and Vehtari (2020). Projective inference in high-dimensional problems: prediction and "
    "feature selection. Electronic Journal of Statistics 14(1), 2155–2197."
)
_BRIDGE = (
    "Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity: a theoretical "
    "exploration. Statistica Sinica 6(4), 831–860."
)
_POWER_SCALING = (
    "Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood sensitivity "
    "with power-scaling. Statistics and Computing 34, 57."
)

#: By the function's qualified name.
REFERENCES: dict[str, tuple[str, ...]] = {
    "brm": (_BRMS, _STAN, _SURVEYS),
    "bayes_factor": (_BRIDGE,),
    "loo_compare": (_LOO,),
    "model_weights": (_STACKING,),
    "post_prob": (_BRIDGE,),
    "pp_average": (_STACKING,),
    "Fit.avg_comparisons": (_EFFECTS,),
    "Fit.avg_predictions": (_EFFECTS,),
    "Fit.avg_slopes": (_EFFECTS,),
    "Fit.bayes_R2": (_R_SQUARED,),
    "Fit.bridge_sampler": (_BRIDGE,),
    "Fit.check": (_QUANTILE_RESIDUALS, _PIVOTS),
    "Fit.comparisons": (_EFFECTS,),
    "Fit.describe_posterior": (_DIRECTION,),
    "Fit.elasticities": (_CHOICES,),
    "Fit.hypothesis": (_SAVAGE_DICKEY,),
    "Fit.icc": (_ICC, _I_SQUARED),
    "Fit.kfold": (_LOO,),
    "Fit.lfo": (_FUTURE,),
    "Fit.loo": (_LOO, _PSIS, _MOMENT_MATCHING),
    "Fit.loo_R2": (_R_SQUARED, _PSIS),
    "Fit.loo_epred": (_PSIS,),
    "Fit.loo_predict": (_PSIS,),
    "Fit.loo_subsample": (_SUBSAMPLE,),
    "Fit.market_shares": (_CHOICES,),
    "Fit.pp_check": (_WORKFLOW,),
    "Fit.predictions": (_EFFECTS,),
    "Fit.prior_sensitivity": (_POWER_SCALING,),
    "Fit.residuals": (_QUANTILE_RESIDUALS,),
    "Fit.slopes": (_EFFECTS,),
    "Fit.summarise_draws": (_R_HAT,),
    "Fit.summary": (_R_HAT,),
    "Fit.surplus": (_CHOICES,),
    "Fit.varsel": (_PROJECTION,),
    "Fit.waic": (_WAIC, _LOO),
    "Fit.wtp": (_CHOICES,),
}
