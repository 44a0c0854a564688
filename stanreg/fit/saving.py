"""A fit's method that writes it to a file."""

from stanreg.fit.base import FitBase


class Saving(FitBase):
    pass
