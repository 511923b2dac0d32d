"""Which sources each format accepts, and when a release may hold licensed text."""

from collections.abc import Collection

from pga.config.release import ReleaseOptions
from pga.core.errors import ErrorCode, PgaError
from pga.release.source import ReleaseSource


def includes_text(source: ReleaseSource, options: ReleaseOptions) -> bool:
    """Only the hub format can omit the text, and it omits only licensed text."""
    return options.with_text or options.format != "hub" or not source.is_licensed


def check_release_allowed(sources: Collection[ReleaseSource], options: ReleaseOptions) -> None:
    if options.format != "hub" and len(sources) > 1:
        raise PgaError(
            f"`format={options.format}` needs runs with the same settings. "
            "Release them separately.",
            ErrorCode.INVALID_INPUT,
        )
    for source in sources:
        if not source.has_text:
            raise PgaError(
                "That release lacks its licensed text. Restore it with `pga join`.",
                ErrorCode.LICENCE_RESTRICTION,
            )
        if not source.is_licensed:
            continue
        if options.format != "hub" and not source.is_release:
            raise PgaError(
                f"`format={options.format}` holds licensed text, so it is built only from a joined "
                "copy. Make one with `pga join`, or from this run with `pga release --with-text`.",
                ErrorCode.LICENCE_RESTRICTION,
            )
        if options.push and includes_text(source, options):
            raise PgaError(
                "Licensed text is never pushed. Remove `push`.", ErrorCode.LICENCE_RESTRICTION
            )
