"""Rewrites the setting names in library messages as command-line flags."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# `max_length` or `method=pga`
_SETTING_PATTERN = re.compile(r"`(?P<name>[a-z][a-z0-9_]*)(?:=(?P<value>[^`]*))?`")
_option_names = ContextVar("option_names", default=frozenset[str]())


def to_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@contextmanager
def use_option_names(names: Iterable[str]) -> Iterator[None]:
    """Within the block, `format_settings` rewrites these names, the running command's options."""
    token = _option_names.set(frozenset(names))
    try:
        yield
    finally:
        _option_names.reset(token)


def format_settings(message: str) -> str:
    """Turn `max_length` into --max-length. Other text in backticks is left unchanged."""

    def format_match(match: re.Match[str]) -> str:
        if match["name"] not in _option_names.get():
            return match[0]
        flag = to_flag(match["name"])
        return f"{flag} {match['value']}" if match["value"] else flag

    return _SETTING_PATTERN.sub(format_match, message)
