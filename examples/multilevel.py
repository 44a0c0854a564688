"""Reaction times over days without sleep, simulated: each subject has an intercept, a slope and a noise level."""

import numpy as np
import pandas as pd
from datasets import sampler_options

from stanreg import bf, brm, loo_compare, prior

options = sampler_options(__doc__)
rng = np.random.default_rng(1)
subject, days = np.repeat(np.arange(18), 10), np.tile(np.arange(10), 18)
mean = rng.normal(250, 25, 18)[subject] + rng.normal(10, 6, 18)[subject] * days
d = pd.DataFrame(
    {"subject": subject, "days": days, "time": rng.normal(mean, rng.lognormal(3.1, 0.5, 18)[subject])}
)

slopes = brm("time ~ days + (days | subject)", d, prior=prior("lkj(2)", class_="cor"), **options)
print(slopes)
print(slopes.coef()["subject"].head(6))
print(slopes.predict({"days": [0, 9], "subject": ["new", "new"]}, allow_new_levels=True))

noise = brm(bf("time ~ days + (days | p | subject)", "sigma ~ (1 | p | subject)"), d, **options)
print(loo_compare({"slopes": slopes, "noise": noise}))
