"""Dates, times and durations: one pandas type for each, their labels, and their values in days."""

import datetime
import re

import numpy as np
import pandas as pd
from pandas.api import types

from stanreg.core.errors import DataError

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_DAY = pd.Timedelta(days=1)


def is_dated(values: pd.Series) -> bool:
    """Whether a column's type is that of dates, periods or durations."""
    return values.dtype.kind in "mM" or isinstance(values.dtype, pd.PeriodDtype)


def typed_dates(values: pd.Series) -> pd.Series:
    """A column of Python's dates, periods, durations or times of day, in pandas's type for them."""
    if is_dated(values):
        return values
    kind = types.infer_dtype(values.dropna())
    try:
        if kind == "period":
            return values.astype(pd.PeriodDtype(values.dropna().iloc[0].freq))
        if kind == "time":
            return pd.to_timedelta(values.map(datetime.time.isoformat, na_action="ignore"))
        if kind in ("timedelta", "timedelta64"):
            return pd.to_timedelta(values)
        if kind in ("date", "datetime", "datetime64"):
            return pd.to_datetime(values)
    except (ValueError, TypeError):
        pass
    raise DataError(
        f"Column {values.name!r} mixes dates with other values, or has several time zones. "
        "Give it one type, as pandas.to_datetime does."
    )


def as_dates(values: pd.Series, dtype: str, term: str) -> pd.Series:
    """Dates, or text such as "2024-03-01", in the type and time zone of the model's column."""
    wanted = types.pandas_dtype(dtype)
    if not is_dated(values):
        values = values.astype(object)
    if values.dtype == wanted:
        return values
    try:
        if values.dtype == object and values.dropna().map(types.is_number).any():
            raise ValueError
        if isinstance(wanted, pd.PeriodDtype):
            return values.astype(wanted)
        if wanted.kind == "m":
            return pd.to_timedelta(values)
        dates = pd.to_datetime(values, format="ISO8601")
        zone = getattr(wanted, "tz", None)
        if dates.dt.tz and zone:
            return dates.dt.tz_convert(zone)
        return dates.dt.tz_localize(zone)
    except (ValueError, TypeError):
        needed = "durations" if wanted.kind == "m" else "dates, or text in the form '2024-03-01'"
        raise DataError(f"{term} needs {needed}.") from None


def date_labels(values: pd.Series) -> pd.Series:
    """The values as a Categorical of text, in the order of time. Midnight is left out."""
    codes, distinct = pd.factorize(values, sort=True)
    names = [re.sub(r" 00:00:00([-+]\d\d:\d\d)?$", "", str(date)) for date in distinct]
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names, dtype=object)), values.index)


def days(values: pd.Series) -> np.ndarray:
    """Days since 1970 began, or the length of a duration in days. A period counts from its start."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, unit="s", tz="UTC" if values.dt.tz else None)
    return (values / _DAY).to_numpy(float, na_value=np.nan)


def date_refusal(term: str) -> DataError:
    """The error for dates that stand where numbers or a factor could be meant."""
    return DataError(
        f"{term} gets dates or times, which could be numbers or labels. Put the column in as.numeric() for "
        "a number of days, or in factor() for a coefficient for each value."
    )
