"""Recovers a worker's exception from the exceptions in which Ray wraps it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from actors.cluster import compat
from pga.core.errors import PgaError

logger = logging.getLogger(__name__)


@contextmanager
def reraise_pga_errors() -> Iterator[None]:
    """Raise a worker's `PgaError` unwrapped, and leave every other exception unchanged."""
    try:
        yield
    except Exception as error:
        root_cause = find_root_cause(error)
        if root_cause is not error and isinstance(root_cause, PgaError):
            raise root_cause from None
        raise


@contextmanager
def reraise_root_cause() -> Iterator[None]:
    """Replace one of Ray's exceptions by its root cause. The worker's traceback is logged."""
    try:
        yield
    except Exception as error:
        if not compat.is_ray_exception(error):
            raise
        logger.error("Ray raised %s", type(error).__name__, exc_info=error)
        raise find_root_cause(error) from None


def find_root_cause(error: BaseException) -> BaseException:
    """Return the most informative exception that Ray wrapped in `error`, or `error` itself.

    That is a `PgaError`, else any exception that is not Ray's, else the innermost of Ray's.
    """
    exceptions = _unwrap_recursively(error)
    worker_errors = [item for item in exceptions if not compat.is_ray_exception(item)]
    pga_errors = [item for item in worker_errors if isinstance(item, PgaError)]
    if worker_errors:
        return (pga_errors or worker_errors)[0]
    # Ray Data chains its errors to a placeholder that has no message.
    return next((item for item in reversed(exceptions) if str(item)), error)


def _unwrap_recursively(error: BaseException) -> list[BaseException]:
    """Return `error` and the exceptions inside it, breadth first."""
    exceptions = [error]
    for exception in exceptions:  # The list grows during the iteration.
        if not compat.is_ray_exception(exception):
            continue
        for inner in (*compat.get_wrapped_exceptions(exception), exception.__cause__):
            if inner is not None and inner not in exceptions:
                exceptions.append(inner)
    return exceptions
