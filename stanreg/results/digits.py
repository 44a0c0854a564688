"""Estimates as text, with as many digits as their errors warrant."""

import math

#: A float holds no more significant digits.
MOST_DIGITS = 15
_FEWEST_DECIMALS = 2
#: A number that needs more decimals is written with an exponent.
_MOST_DECIMALS = 6
#: So is a ratio from this size on.
_LARGEST_PLAIN_RATIO = 1e6
#: Between these a ratio has no exponent, which would hide on which side of 1 it lies.
_NEAR_ONE = (0.1, 10)


def fixed(value: float, decimals: int) -> str:
    """A number with so many decimals, and with an exponent if its whole part has more digits than a float holds."""
    if abs(value) >= 10.0**MOST_DIGITS:
        return f"{value:.{decimals}e}"
    return f"{value:z.{decimals}f}"


def _last_place(error: float) -> int:
    """The power of ten of an error's second significant digit."""
    return math.floor(math.log10(error)) - 1


def precise(value: float, error: float) -> str:
    """A number to the second significant digit of its error, and to two decimals at least."""
    if not (0 < error < math.inf and math.isfinite(value)):
        return fixed(value, _FEWEST_DECIMALS)
    last_place = _last_place(error)
    if last_place >= -_MOST_DECIMALS:
        return fixed(value, max(_FEWEST_DECIMALS, -last_place))
    first_place = math.floor(math.log10(max(abs(value), error)))
    decimals = min(max(_FEWEST_DECIMALS, first_place - last_place), MOST_DIGITS)
    return f"{value:.{decimals}e}"


def precise_ratio(value: float, error: float) -> str:
    """A ratio as `precise` writes it, but never rounded to zero, however wide its interval."""
    if value >= _LARGEST_PLAIN_RATIO:
        return f"{value:.{_FEWEST_DECIMALS}e}"
    if _NEAR_ONE[0] < value < _NEAR_ONE[1] and 0 < error < value:
        return fixed(value, min(max(_FEWEST_DECIMALS, -_last_place(error)), MOST_DIGITS))
    return precise(value, min(error, value) or value)
