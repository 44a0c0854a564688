"""Recognising dates and times in a table's text."""

import re
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_TIME = rf"(?P<time>(?:,? |T){_CLOCK} ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_TIME}", re.IGNORECASE)
# With a year of two digits, only slashes or full padding tell a date from a code such as 1.2.10.
_YEAR_LAST = re.compile(
    rf"(?=\d\d?([-/.])\d\d?\1\d{{4}}|\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\2\d\d)"
    rf"(?P<first>\d+)\D(?P<second>\d+)\D(?P<year>\d{{4}}|\d\d){_TIME}",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    rf"(?:[a-z]+day, )?(?:\d\d?\.?[- /]?{_MONTH}[- /,]*|{_MONTH} \d\d?,? )(?:\d{{4}}|\d\d){_TIME}",
    re.IGNORECASE,
)
_DURATION = re.compile(r"(?:\d+ days?,? )?\d+:\d\d:\d\d(?:\.\d+)?")
_FORMS = (_YEAR_FIRST, _YEAR_LAST, _IN_WORDS, _DURATION, re.compile(_CLOCK, re.IGNORECASE))


def looks_dated(text: str) -> bool:
    """Whether text has the form of a date, a time or a duration."""
    return any(form.fullmatch(text) for form in _FORMS)


def _year_first(text: str, day_first: bool) -> str:
    if not (found := _YEAR_LAST.fullmatch(text)):
        return text
    day, month = found.group("first", "second")[:: 1 if day_first else -1]
    year = int(found["year"])
    year += 0 if year > 99 else 1900 if year > 68 else 2000  # as POSIX and R read two digits
    return f"{year}-{month:0>2}-{day:0>2}{found['time'] or ''}"


def readings(texts: Sequence[str]) -> list[pd.Index]:
    """Each different way in which all the texts are valid dates or durations: day first, month first, or none."""
    if all(map(_DURATION.fullmatch, texts)):
        return [pd.to_timedelta(texts)]
    found: list[pd.Index] = []
    if all(any(form.fullmatch(text) for form in (_YEAR_FIRST, _YEAR_LAST, _IN_WORDS)) for text in texts):
        zoned = all(re.search(r":.*(Z|UTC|[-+][\d:]+)$", text) for text in texts)
        for day_first in (True, False):
            spelled = [_year_first(text, day_first) for text in texts]
            # pandas would read 2024-13-01 with its day and month swapped.
            if not any(re.match(r"\d{4}\D(1[3-9]|[2-9]\d)", text) for text in spelled):
                with suppress(ValueError):
                    dates = pd.to_datetime(spelled, format="mixed", utc=zoned)
                    found += [] if found and dates.equals(found[0]) else [dates]
    return found
