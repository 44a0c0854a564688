"""A fit's methods for softmax and custom families."""

from stanreg.fit.base import FitBase


class Nominal(FitBase):
    pass
