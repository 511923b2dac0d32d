"""Maps the speaker names of a dialog to perspectives."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from pga.core.errors import ErrorCode, PgaError

# Returned instead of a perspective for a speaker whose messages are dropped.
IGNORED = "ignored"

_DEFAULT_PERSPECTIVES = {
    **dict.fromkeys(("customer", "user", "client", "visitor"), "customer"),
    **dict.fromkeys(("agent", "support", "assistant", "operator"), "agent"),
}
_MAX_LISTED_SPEAKERS = 10
_MAX_LISTED_NAME_CHARACTERS = 40


@dataclass(frozen=True)
class Speakers:
    """Case-insensitive speaker names, or glob patterns such as `bot-*`."""

    agents: tuple[str, ...] = ()
    customers: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @lru_cache(maxsize=2**16)  # noqa: B019
    def get_perspective(self, speaker: str) -> str | None:
        """Return a perspective, `IGNORED`, or None for an unknown speaker.

        The precedence is: configured names, configured patterns, default names, the pattern `*`.
        """
        groups = {IGNORED: self.ignored, "agent": self.agents, "customer": self.customers}
        perspective_by_pattern = {
            pattern.strip().casefold(): perspective
            for perspective, patterns in groups.items()
            for pattern in patterns
        }
        name = speaker.strip().casefold()
        if not name:  # Not even `*` matches a missing name.
            return perspective_by_pattern.get("")

        wildcard_perspective = perspective_by_pattern.pop("*", None)
        if name in perspective_by_pattern:
            return perspective_by_pattern[name]
        for pattern, perspective in perspective_by_pattern.items():
            if fnmatchcase(name, pattern):
                return perspective
        return _DEFAULT_PERSPECTIVES.get(name, wildcard_perspective)


def make_unknown_speakers_error(location_by_speaker: dict[str, str]) -> PgaError:
    first_location = next(iter(location_by_speaker.values()))
    first_name, *other_names = (
        repr(name[:_MAX_LISTED_NAME_CHARACTERS]) for name in location_by_speaker
    )
    if len(other_names) > _MAX_LISTED_SPEAKERS:
        other_names = [*other_names[:_MAX_LISTED_SPEAKERS], "..."]
    message = f"{first_location}: the speaker {first_name} is unknown."
    if other_names:
        message += f" Others are {', '.join(other_names)}."
    return PgaError(
        f"{message} Assign every speaker with `agent`, `customer` or `ignore`; "
        "`customer` '*' matches all remaining speakers.",
        ErrorCode.INVALID_INPUT,
    )
