"""A fit's plots, report and hand-over to ArviZ."""

from stanreg.fit.base import FitBase


class Display(FitBase):
    pass
