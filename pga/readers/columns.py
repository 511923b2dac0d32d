"""Maps the columns of a record to roles, such as text, reference and id."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import ClassVar

from pga.core.errors import ErrorCode, PgaError

_WORD_SEPARATOR = re.compile(r"(?<=[a-z])[ _](?=[a-z])")
_MAX_LISTED_COLUMNS = 20
_MAX_LISTED_NAME_CHARACTERS = 40


@dataclass(frozen=True)
class Columns:
    """The column names that the user configured. Other roles match their `default_names`."""

    default_names: ClassVar[dict[str, tuple[str, ...]]] = {
        "text": ("document", "article", "text"),
        "reference": ("reference", "highlights", "summary"),
        "id": ("id",),
        "split": ("split",),
        "edus": ("edus",),
        "sentences": ("sentences",),
        "plans": ("plans",),
    }
    # Each of these roles has a field in this class, and a setting named ROLE_column.
    configurable_roles: ClassVar[tuple[str, ...]] = ("text", "reference", "id")
    # A CSV header must have a column for at least one of these roles.
    content_roles: ClassVar[tuple[str, ...]] = ("text",)

    text: str | None = None
    reference: str | None = None
    id: str | None = None
    passthrough: tuple[str, ...] = ()  # the columns that are copied to the output

    def has_content_column(self, names: Collection[str]) -> bool:
        return any(self._match_role(role, names) for role in self.content_roles)

    def resolve_roles(self, names: tuple[str, ...], location: str) -> dict[str, str]:
        """Return the column name of each role that `names` has. Raise if a role is ambiguous."""
        column_by_role = {}
        for role, matches in self._match_all_roles(names).items():
            if len(matches) > 1:
                raise self._make_ambiguity_error(role, matches, location)
            if matches:
                column_by_role[role] = matches[0]
        return column_by_role

    def describe_missing_role(self, role: str, names: Iterable[str]) -> str:
        """Return a message without its subject: "has no column ...", followed by the fix."""
        if configured_name := getattr(self, role, None):
            expected = repr(configured_name)
        else:
            expected = f"for the {role} ({', '.join(self.default_names[role])})"
        advice = f"Name one with `{role}_column`." if role in self.configurable_roles else "Add it."
        return _describe_missing_column(expected, names, advice)

    def make_missing_role_error(self, role: str, location: str, names: Iterable[str]) -> PgaError:
        description = self.describe_missing_role(role, names)
        return PgaError(f"{location} {description}", ErrorCode.INVALID_INPUT)

    @lru_cache(maxsize=256)  # noqa: B019
    def _match_all_roles(self, names: tuple[str, ...]) -> dict[str, list[str]]:
        matches_by_role = {role: self._match_role(role, names) for role in self.default_names}
        for name in self.passthrough:
            matches_by_role[get_passthrough_role(name)] = _match_name(name, names)
        return matches_by_role

    def _match_role(self, role: str, names: Collection[str]) -> list[str]:
        if configured_name := getattr(self, role, None):
            return _match_name(configured_name, names)
        # A column that is configured for one role is not a default of another.
        configured_names = {
            _normalize_name(getattr(self, other_role) or "")
            for other_role in self.configurable_roles
        }
        expected_names = set(map(_normalize_name, self.default_names[role])) - configured_names
        matches = [name for name in names if _normalize_name(name) in expected_names]
        # A run has both columns: `summary` is generated, and `reference` is from the input.
        return ["reference"] if matches.count("reference") == 1 else matches

    def _make_ambiguity_error(self, role: str, matches: list[str], location: str) -> PgaError:
        if role in self.configurable_roles and matches[0] != matches[1]:
            advice = f"Name one with `{role}_column`."
        else:
            advice = "Rename one."
        return PgaError(
            f"{location}: both {matches[0]!r} and {matches[1]!r} could be the {role} column. "
            f"{advice}",
            ErrorCode.INVALID_INPUT,
        )


def get_passthrough_role(name: str) -> str:
    """Return the key of a passthrough column in the result of `Columns.resolve_roles`."""
    return f"passthrough {name!r}"


def make_missing_column_error(
    expected_name: str, location: str, names: Iterable[str], advice: str = "Add it."
) -> PgaError:
    description = _describe_missing_column(repr(expected_name), names, advice)
    return PgaError(f"{location} {description}", ErrorCode.INVALID_INPUT)


def _describe_missing_column(expected: str, names: Iterable[str], advice: str) -> str:
    listed_names = ", ".join(
        repr(name[:_MAX_LISTED_NAME_CHARACTERS]) for name in islice(names, _MAX_LISTED_COLUMNS)
    )
    return f"has no column {expected}; it has {listed_names}. {advice}"


def _normalize_name(name: str) -> str:
    """Make `Ticket ID`, `ticket_id` and `ticketId` equal."""
    return _WORD_SEPARATOR.sub("", name.strip().lower())


def _match_name(expected_name: str, names: Iterable[str]) -> list[str]:
    """Return the exact matches if there are any, and otherwise the normalized matches."""
    normalized_name = _normalize_name(expected_name)
    matches = [name for name in names if _normalize_name(name) == normalized_name]
    exact_matches = [name for name in matches if name == expected_name]
    return exact_matches or matches
