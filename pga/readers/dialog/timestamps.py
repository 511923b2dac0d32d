"""Parses a column of message times, whose format is inferred from its first value."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

if TYPE_CHECKING:  # pandas is slow to import, and many inputs have no times.
    import pandas as pd

_TWITTER_TIME_FORMAT = "%a %b %d %H:%M:%S +0000 %Y"


def is_time_of_day(text: str) -> bool:
    """Return whether `text` starts with a clock time such as 9:59, and therefore has no date."""
    return ":" in text[:3]


def parse_times(column: pa.ChunkedArray) -> list[np.ndarray]:
    """Return the times in seconds, with NaN for a value that cannot be parsed.

    The result has one array, or two if day-first and month-first dates fit equally well.
    """
    texts = pc.utf8_trim_whitespace(column).to_pandas()
    first_text = texts.dropna().iloc[0]
    if first_text.replace(".", "", 1).isdecimal():
        import pandas as pd

        return [pd.to_numeric(texts, errors="coerce").to_numpy(float)]

    with warnings.catch_warnings(action="ignore"):  # pandas warns about each day-first date.
        times_by_day_first = {
            day_first: _convert_to_seconds(texts, time_format, day_first)
            for day_first, time_format in _guess_formats(first_text).items()
        }
        min_error_count = min(np.isnan(times).sum() for times in times_by_day_first.values())
        interpretations = []
        for day_first, times in times_by_day_first.items():
            is_unparsed = np.isnan(times)
            if is_unparsed.sum() == min_error_count:
                # "mixed" infers a format for each value, which is too slow for the whole column.
                times[is_unparsed] = _convert_to_seconds(texts[is_unparsed], "mixed", day_first)
                interpretations.append(times)
    return interpretations


def _guess_formats(text: str) -> dict[bool, str]:
    """Return the candidate formats of `text`, keyed by whether the day precedes the month."""
    from pandas.tseries.api import guess_datetime_format

    if text[:4].isdecimal():
        return {False: "ISO8601"}
    if " +0000 " in text:
        return {False: _TWITTER_TIME_FORMAT}
    return {
        day_first: guess_datetime_format(text, dayfirst=day_first) or "mixed"
        for day_first in (True, False)
    }


def _convert_to_seconds(texts: "pd.Series", time_format: str, day_first: bool) -> np.ndarray:
    import pandas as pd

    times = pd.to_datetime(texts, errors="coerce", dayfirst=day_first, utc=True, format=time_format)
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(copy=True)
