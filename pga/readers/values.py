"""Converts a record's values, whose types depend on the file format."""

import json
import math
from typing import Any


def is_blank(value: Any) -> bool:
    """Return whether `value` is None, NaN (how pandas writes a missing value) or whitespace."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return True
    return not str(value).strip()


def parse_text(value: Any) -> str | None:
    """Return `value` as a string with lone surrogates escaped, or None if it is blank."""
    if is_blank(value):
        return None
    return str(value).encode(errors="backslashreplace").decode()


def parse_id(value: Any) -> str:
    """Return a key for joining tables. pandas writes 3 as 3.0 in a column with missing values."""
    return (parse_text(value) or "").strip().removesuffix(".0")


def parse_list(value: Any) -> list[Any]:
    """Accept a list, a blank value, or a JSON array in a string, which is how CSV stores lists."""
    if isinstance(value, list):
        return value
    if is_blank(value):
        return []
    if isinstance(value, str) and value.lstrip().startswith("["):
        return json.loads(value)
    raise ValueError("the value is not a list")
