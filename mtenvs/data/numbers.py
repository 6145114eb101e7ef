"""Cells as numbers, and numbers as rewards."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mtkernel import checks
from mtkernel.arrays import Flags, Floats

Locate = Callable[[int], str]  # says where the cell at a place is, and what it holds

_MISSING = r"(?i)^\s*(|#?n/?a|<na>|nan|null|none|\\N|[-–—.?])\s*$"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
_GROUPED = r"^\s*[-−+]?[1-9]\d{0,2},\d{3}\s*$"
_POINT_GROUPED = r"^\s*[1-9]\d{0,2}\.\d{3}\s*$"
_LEAST_PROPENSITY = 1e-12


def to_numbers(cells: pa.Array | Sequence[str], percent: float = 0.01) -> Floats:
    """NaN where a cell is no number. A comma is the decimal mark, and "1%" is `percent`."""
    cells = _as_array(cells)
    try:
        # A failing cast is slow, so the first cells try it out.
        pc.cast(cells[:100], pa.float64(), safe=False)
        return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(pc.cast(cells, pa.string())))
    divisors = np.where(_as_flags(pc.ends_with(texts, "%")), 1 / percent, 1.0)
    texts = pc.utf8_rtrim(texts, "% \xa0\u202f")
    for old, new in ((",", "."), ("−", "-")):
        texts = pc.replace_substring(texts, old, new)
    for word, digit in (("true", "1"), ("false", "0")):
        texts = pc.if_else(pc.equal(texts, word), digit, texts)
    return to_numbers(pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None)) / divisors


def is_missing(cells: pa.Array | Sequence[str]) -> Flags:
    """Which cells are empty, or say that they are, as "NA" does."""
    return _as_flags(pc.match_substring_regex(pc.cast(_as_array(cells), pa.string()).fill_null(""), _MISSING))


class RewardScale(NamedTuple):
    """The lowest and the highest possible reward, and which of the two is the better."""

    low: float
    high: float
    lower_is_better: bool

    @classmethod
    def of(cls, reward_range: tuple[float, float], lower_is_better: bool) -> "RewardScale":
        """Check the user's arguments."""
        ends = checks.numbers("reward_range", reward_range)
        if ends.shape != (2,) or not (np.isfinite(ends).all() and ends[0] < ends[1]):
            raise ValueError(f"reward_range must be the lowest and the highest possible reward, not {reward_range!r}.")
        return cls(float(ends[0]), float(ends[1]), checks.flag("lower_is_better", lower_is_better))

    @property
    def percent(self) -> float:
        """What "1%" stands for. A range that reaches above 1 is in percentage points already."""
        return 1.0 if self.high > 1 else 0.01

    def read(self, cells: pa.Array, locate: Locate, mends: tuple[str, str], hides_percentages: bool) -> Floats:
        """Numbers within the range. `mends` are the advice for a cell that is no number, and for one outside it."""
        values = to_numbers(cells, self.percent)
        if max(-self.low, self.high) >= 1000:
            _refuse_grouped(cells, locate)
        refuse(np.isnan(values), locate, f"which is not a number. {mends[0]}")
        if hides_percentages and self.high > 1 and (abs(values) <= 1).all():
            fault = (
                "and no reward is above 1, so these may be percentages, which an .xls file does not show. Save it as "
                ".xlsx, or state the range in fractions, such as reward_range=(0, 1)."
            )
            refuse(values != 0, locate, fault)
        outside = f"outside [{self.low:g}, {self.high:g}]. State the true reward range (reward_range). {mends[1]}"
        # Single precision may overshoot an end.
        refuse(abs((values - self.low) / (self.high - self.low) - 0.5) > 0.5 + 1e-7, locate, outside)
        return values

    def rewards(self, values: Floats) -> Floats:
        """The values on a scale from 0 for the worst to 1 for the best."""
        gains = self.high - values if self.lower_is_better else values - self.low
        return (gains / (self.high - self.low)).clip(0, 1)


def read_propensities(cells: pa.Array, locate: Locate) -> Floats:
    """Probabilities above 0."""
    values = to_numbers(cells)
    fault = f"which is not a probability from {_LEAST_PROPENSITY:g} to 1. Give the chance that this row's arm had."
    refuse(~((values >= _LEAST_PROPENSITY) & (values <= 1 + 1e-7)), locate, fault)
    return values.clip(max=1)


def read_measurements(cells: pa.Array, locate: Locate, mend: str) -> Floats:
    """Finite numbers, and NaN where a cell is missing. `mend` is the advice for any other cell."""
    values = to_numbers(cells)
    if pa.types.is_string(cells.type):
        _refuse_grouped(cells, locate)
        _refuse_grouping_points(cells, locate, ~np.isnan(values))
    is_wrong = ~np.isfinite(values)
    is_wrong[is_wrong.copy()] = ~is_missing(cells.filter(is_wrong))
    refuse(is_wrong, locate, f"which is not a finite number. {mend}")
    return values


def read_counts(cells: pa.Array, locate: Locate) -> Floats:
    """Whole numbers from 0 up."""
    counts = to_numbers(cells)
    _refuse_grouped(cells, locate)
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type):
        fault = "which may hold a thousands separator. Write counts in digits alone."
        refuse(_as_flags(pc.match_substring_regex(cells, _POINT_GROUPED)), locate, fault)
    refuse(
        ~(counts >= 0) | np.isinf(counts) | (counts != np.floor(counts)),
        locate,
        "which is not a whole number from 0 up. Correct it.",
    )
    return counts


def refuse(is_wrong: Flags, locate: Locate, fault: str) -> None:
    """Raise an error about the first wrong cell, if there is one."""
    if is_wrong.any():
        raise ValueError(f"{locate(int(is_wrong.argmax()))}, {fault}")


def _refuse_grouped(cells: pa.Array, locate: Locate) -> None:
    texts = pc.cast(cells, pa.string())
    with_comma = _as_flags(pc.match_substring(texts, ","))
    if _as_flags(pc.match_substring_regex(texts.filter(with_comma), _GROUPED)).all():
        fault = "which may hold a decimal comma or a thousands separator. Write a decimal point and no separator."
        refuse(with_comma, locate, fault)


def _refuse_grouping_points(cells: pa.Array, locate: Locate, is_number: Flags) -> None:
    """A program that writes 1.250 for a fraction would write 980.000 too, so beside 980 it may mean 1250."""
    with_point = _as_flags(pc.match_substring(cells, "."))
    dotted = cells.filter(with_point & is_number)
    if (is_number & ~with_point).any() and _as_flags(pc.match_substring_regex(dotted, _POINT_GROUPED)).all():
        fault = "which may hold a thousands separator. Write numbers without one, or without trailing zeros."
        refuse(with_point & _as_flags(pc.ends_with(cells, "0")), locate, fault)


def _as_array(cells: pa.Array | Sequence[str]) -> pa.Array:
    return cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())


def _as_flags(flags: pa.Array) -> Flags:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)
