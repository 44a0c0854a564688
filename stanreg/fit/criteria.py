"""A fit's methods that judge how well it predicts."""

from stanreg.fit.base import FitBase


class Criteria(FitBase):
    pass
