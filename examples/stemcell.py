"""The tutorial "Nominal Regression in STAN": attitudes to stem-cell research, by gender."""

import pandas as pd
from datasets import sampler_options, show, stemcell

from stanreg import brm, loo_compare, prior

options, answers = sampler_options(__doc__), stemcell()
show("Answers", pd.crosstab(answers.gender, answers.rating))

# The tutorial's hand-written program: normal(0, 5) on the slopes, and flat intercepts.
by_hand = brm(
    "rating ~ gender",
    answers,
    family="categorical",
    prior=prior("normal(0, 5)", class_="b") + prior("", class_="Intercept"),
    **options,
)
show("The Stan program", by_hand.stancode())
show("Its draws, as CmdStan summarises them", by_hand.summarise_draws())

# The tutorial's brms model, with the default priors.
nominal = brm("rating ~ gender", answers, family="categorical", **options)
show("With default priors", nominal)
show("Against the last answer instead of the first", nominal.relevel(4).fixef())
genders = pd.DataFrame({"gender": ["female", "male"]}, index=["female", "male"])
show("The probability of each answer", nominal.fitted(genders))

# The answers are ordered, so one slope may serve for all of them.
ordinal = brm("rating ~ gender", answers, family="cumulative", **options)
show("Nominal against ordinal", loo_compare({"nominal": nominal, "ordinal": ordinal}))
