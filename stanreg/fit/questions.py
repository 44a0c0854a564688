"""A fit's methods that revise the model or test a claim."""

from stanreg.fit.base import FitBase


class Questions(FitBase):
    pass
