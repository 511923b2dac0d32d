"""Joins the cluster that a job was submitted to, or starts an embedded one."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray

from actors.cluster import compat
from actors.cluster.errors import reraise_root_cause
from pga.core.errors import ErrorCode, PgaError

logger = logging.getLogger(__name__)


@contextmanager
def connect(*, log_to_driver: bool = True) -> Iterator[None]:
    """Connect to Ray for the duration of the block, unless this process is already connected.

    The cluster is the one at RAY_ADDRESS, which `ray job submit` sets, or else an embedded one.
    If Ray raises a worker's exception in the block, it propagates without Ray's wrappers.
    `log_to_driver=False` keeps the workers' output out of this process's standard streams.
    """
    # None defers to Ray's default, which the RAY_LOG_TO_DRIVER variable sets.
    log_option = None if log_to_driver else False
    with ExitStack() as stack:
        if not ray.is_initialized():
            address = os.environ.get("RAY_ADDRESS")
            if address:
                stack.enter_context(_join_cluster(address, log_option))
            else:
                stack.enter_context(_start_embedded_cluster(log_option))
        with reraise_root_cause():
            yield


@contextmanager
def _join_cluster(address: str, log_to_driver: bool | None) -> Iterator[None]:
    logger.info("Connecting to the Ray cluster at %s", address)
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            ray.init(address, log_to_driver=log_to_driver)
        except ConnectionError as error:
            raise PgaError(
                f"No Ray cluster responds at {address}. Start it, or unset RAY_ADDRESS.",
                ErrorCode.CLUSTER_ERROR,
            ) from error
        except RuntimeError as error:  # For example, a different version of Ray or Python.
            reason = " ".join(str(error).split())
            raise PgaError(
                f"Cannot connect to Ray at {address}: {reason}", ErrorCode.CLUSTER_ERROR
            ) from error
        yield


@contextmanager
def _start_embedded_cluster(log_to_driver: bool | None) -> Iterator[None]:
    logger.info("Starting an embedded Ray cluster")
    # Only the head uses the temporary home. Workers need the user's caches and credentials.
    worker_environment = {"HOME": str(Path.home())}
    with compat.isolate_embedded_cluster(), compat.create_head_home() as head_home:
        try:
            with compat.use_head_home(head_home):
                # Without "local", Ray would join any cluster that runs on this machine.
                ray.init(
                    "local",
                    include_dashboard=False,
                    log_to_driver=log_to_driver,
                    runtime_env={"env_vars": worker_environment},
                )
            yield
        finally:
            ray.shutdown()
