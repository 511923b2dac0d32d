"""The spellings of data set splits, in values and in file paths."""

import re
from functools import lru_cache

_SPLIT_PREFIX = re.compile(r"(?:^|/)(train|validation|valid|val|dev|test)(?![a-z])")
_SPLIT_PREFIX_OR_INFIX = re.compile(
    rf"{_SPLIT_PREFIX.pattern}|_(train|validation|valid|test)(?![a-z])"
)


def normalize_split(name: str) -> str:
    """Map the common spellings to train, validation or test. Other names are unchanged."""
    match = _SPLIT_PREFIX.fullmatch(name.strip().lower())
    if not match:
        return name
    return match[1] if match[1] in ("train", "test") else "validation"


@lru_cache(maxsize=64)
def is_same_split(split: str | None, expected: str) -> bool:
    return normalize_split(split or "") == normalize_split(expected)


def infer_split(path: str, *, after_underscore: bool = False) -> str | None:
    """Return the split that a component of `path` starts with, as in `test-0001.parquet`.

    With `after_underscore`, the split may also follow an underscore, as in `chats_test.jsonl`.
    """
    pattern = _SPLIT_PREFIX_OR_INFIX if after_underscore else _SPLIT_PREFIX
    match = pattern.search(path)
    return normalize_split(match[0].lstrip("/_")) if match else None
