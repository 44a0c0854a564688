"""Recognising dates and times in a table's text."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_TIME = rf"(?:(?:,? |T){_CLOCK} ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
# With a year of two digits, only slashes or full padding tell a date from a code such as 1.2.10.
_IN_FIGURES = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{{4}}|\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\3\d\d){_TIME}",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    rf"(?:[a-z]+day, )?(?:\d\d?\.?[- /]?{_MONTH}[- /,]*|{_MONTH} \d\d?,? )(?:\d{{4}}|\d\d){_TIME}",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(?:\d+ days?,? )?\d+:\d\d:\d\d(?:\.\d+)?")
_FORMS = (_IN_FIGURES, _IN_WORDS, _DURATION, re.compile(_CLOCK, re.IGNORECASE))
_ISO = "%Y-%m-%d"
#: Without a stated format, pandas swaps the day and the month wherever only that gives a date.
_DAY_FIRST = (_ISO, "%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = (_ISO, "%m-%d-%Y", "%m-%d-%y")


def looks_dated(text: str) -> bool:
    """Whether text has the form of a date, a time or a duration."""
    return any(form.fullmatch(text) for form in _FORMS)


def _year_first(texts: pd.Series, formats: Sequence[str]) -> pd.Series:
    """The texts, with each date in figures written as 2024-01-31; missing where it has none of the formats."""
    parts = texts.str.extract(r"^(?P<day>\d+[-/.]\d+[-/.]\d+)(?P<time>.*)")
    days = parts["day"].str.replace(r"[/.]", "-", regex=True)
    spelled = texts.where(days.isna())
    for form in formats:
        dates = pd.to_datetime(days, format=form, errors="coerce")
        spelled = spelled.mask(dates.notna(), dates.dt.strftime(_ISO).str.cat(parts["time"]))
    return spelled


def readings(texts: Sequence[str]) -> list[pd.Index]:
    """Each different way in which all the texts are valid dates or durations: day first, month first, or none."""
    if all(map(_DURATION.fullmatch, texts)):
        return [pd.to_timedelta(texts)]
    if not all(_IN_FIGURES.fullmatch(text) or _IN_WORDS.fullmatch(text) for text in texts):
        return []
    zoned = all(re.search(r":.*(Z|UTC|[-+][\d:]+)$", text) for text in texts)
    found: list[pd.Index] = []
    for formats in (_DAY_FIRST, _MONTH_FIRST):
        spelled = _year_first(pd.Series(texts, dtype="string"), formats)
        with suppress(ValueError):
            dates = pd.to_datetime(spelled.tolist(), format="mixed", utc=zoned)
            if not dates.hasnans and not any(map(dates.equals, found)):
                found.append(dates)
    return found


def first_unreadable(texts: Sequence[str]) -> str:
    """The first text that has no reading in common with those before it."""
    place = bisect_left(range(1, len(texts)), True, key=lambda count: not readings(texts[:count]))
    return texts[place]
