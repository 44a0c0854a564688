"""A fit's methods that give effects on the outcome's scale."""

from stanreg.fit.base import FitBase


class Effects(FitBase):
    pass
