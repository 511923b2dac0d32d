"""Finds implementations through entry points, so that the library never imports Ray."""

from importlib.metadata import entry_points
from typing import Any

from pga.core.errors import ErrorCode, PgaError


def load_entry_point(group: str, name: str) -> Any:
    """Import and return the object that an installed package registers as `name` in `group`."""
    for entry_point in entry_points(group=group, name=name):
        return entry_point.load()
    raise PgaError(
        f"No installed package registers {name!r} in the entry point group {group}. "
        "Reinstall pga with pip.",
        ErrorCode.MISSING_DEPENDENCY,
    )
