"""The arguments that many public functions share. `entry_point` copies them into each one's docstring.

Args:
    formula: Text such as `"y ~ x + (1 | g)"`, or what `bf` or `mvbf` returns.
    data: A pandas frame, a dict of columns, or a Polars or Arrow table.
    family: A name such as `"categorical"`, or a family such as `cumulative(link="probit")`.
    prior: What `prior` returns, or a list of them.
    stanvars: What `stanvar` returns, or a list of them.
    sample_prior: "yes" adds draws from the priors; "only" ignores the likelihood.
    reformulate: False samples the textbook Stan program, at any size.
    data2: Matrices that the formula names, as in `gr(g, cov = A)` or `C(f, M)`.
    drop_unused_levels: False keeps the declared levels of a factor that no row has; only priors inform them.
    generated: `("log_lik", "y_rep")` adds those quantities to the program.
    tuned: Give the reformulated program that stanreg samples, not the textbook one. It takes no `generated`.
    chains: The number of Markov chains.
    iter: Iterations a chain, warm-up included.
    warmup: Warm-up iterations. None keeps `iter / 2` draws after as short a warm-up as the model allows.
    thin: Keep every so many draws.
    cores: Chains that run at once; all cores by default. The draws do not depend on it.
    threads: Threads within each chain.
    init: "random", 0, a radius, or starting values by Stan parameter name.
    control: A dict with `adapt_delta`, `max_treedepth`, `step_size` or `metric`.
    seed: Governs all randomness: the same seed gives the same answer.
    algorithm: "sampling", or an approximation: "laplace", "pathfinder", "meanfield" or "fullrank".
    backend: What runs Stan code: "cmdstanpy", or "stanli", which needs no compiler. A new fit takes
        `STANREG_BACKEND` by default, or else "cmdstanpy". A fit keeps its own.
    file: Save the fit here, with `.stanreg` appended, and use it again while nothing has changed.
    file_refit: "on_change"; "always"; or "never", which returns whatever fit the file holds.
    silent: Show no progress.
    newdata: A table of other rows; by default the model's own. A row with a missing value gives NaN.
    re_formula: The group-level terms to include: None for all, `"~0"` for none, or some, as in `"~(1 | g)"`.
        Where the default is "auto", `group_effects` decides.
    group_effects: "integrate" for the population of groups, "include" for each row's own group, or "exclude" for a
        median group. By default a grouping factor is included where the call names it, and in row-by-row results
        on the model's own rows. Otherwise it is integrated.
    allow_new_levels: Accept levels of a grouping factor that the model has not seen.
    sample_new_levels: Their effects. "gaussian" draws from the fitted group-level distribution, "uncertainty"
        takes a random known level in each draw, and "old_levels" takes one known level for all draws.
    ndraws: Use this many draws, chosen at random.
    draw_ids: Use the draws with these `.draw` numbers, which count from 1.
    resp: One response of a multivariate model.
    knots: Knots of `s()` and `t2()` by covariate, such as `{"month": [0.5, 12.5]}` for the ends of a cycle.
    incl_autocor: Include `ar()`, `car()` and their kin. None includes those of maps, and not those of series.
    dpar: Answer for this distributional parameter, such as "sigma".
    nlpar: Answer for this non-linear parameter.
    summary: False gives the draws in place of their summaries.
    robust: Medians and median absolute deviations in place of means and standard deviations.
    probs: The quantiles to show.
    prob: The mass of the intervals.
    variable: Parameters by name, by stem (`r_g` for every `r_g[...]`) or, with `regex`, by pattern.
    regex: Read `variable` as regular expressions.
    pars: Only these coefficients.
    groups: Only these grouping factors.
    by: True averages the rows within each draw; one column's name, or several, averages within their levels.
    wts: Weights for that average: a column's name, or a number for each row. By default a row counts as often
        as its `trials()` and whole-number `weights()` say.
    hypothesis: Contrasts among the result's rows: an expression such as `"b2 - b1"`, where rows count from 1;
        "pairwise", "reference" or "sequential"; `"ratio ~ pairwise | category"`; `"~ poly"` for trends;
        `"~ meandev"` for each row against the mean; or a matrix with a column each.
    transform: A function such as `numpy.exp`, applied to each draw last of all. It leaves `pd` as it was.
    rope: A lower and a higher number. The column `p_rope` is the share of the draws between them.
    categorical: False gives the mean rank of an ordinal outcome, in place of each category's probability.
    cross: Change all of `variables` at once, in every combination of their contrasts.
    spaghetti: Plot a line for each of `ndraws` draws in place of the band; by default, for 100.
    conf_level: The mass of the intervals.
    interval: "eti" for an interval with equal tails, or "hdi" for the shortest one.
    type: "response" for the expected outcome, or "link" for the linear predictor.
    conditions: A table or dict that sets other predictors, with a row for each panel.
    int_conditions: The values to show of the plotted predictors, as in `{"z": [0, 1]}`.
    resolution: The number of points along each numeric predictor.
    prob_outer: The mass of the outer intervals.
    point_est: The point that "intervals" and "areas" mark: "median", "mean" or "mode".
    bins: The number of a histogram's bins.
    lags: The largest lag of "acf".
    ax: A Matplotlib `Axes` to draw on, if the plot has one panel. Its figure is returned.
    model_names: Labels for the models; by default the dict's keys, or `model1`, `model2`, ...
"""
