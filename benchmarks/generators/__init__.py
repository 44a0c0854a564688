"""Small models for calibration. Each draws its truth from the prior and its data in plain NumPy, without stanreg."""

from benchmarks.generators import beside_groups, choices, groups, latent, regressions

GENERATORS = [
    one for topic in (choices, groups, beside_groups, latent, regressions) for one in topic.GENERATORS
]
