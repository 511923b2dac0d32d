"""Carries progress from the workers to the driver."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import ray
from ray.actor import ActorHandle

from actors.cluster.resources import get_driver_node_selector
from pga.core.progress import ProgressCallback

_POLL_INTERVAL_SECONDS = 0.5
_STALL_THRESHOLD_SECONDS = 120


class _Activity(NamedTuple):
    description: str
    is_write: bool


class ProgressSnapshot(NamedTuple):
    completed: float
    status: str
    activity: str  # the unfinished activity that best explains a stall, or ""


class ProgressActor:
    """Collects the workers' progress by key, so that retried work is not counted twice."""

    def __init__(self) -> None:
        self._amounts: dict[Hashable, float] = {}
        self._status = ""
        self._last_key: Hashable = None
        self._activities: dict[Hashable, _Activity] = {}  # oldest first
        self._actor_start_counts = Counter[int]()  # by pool index

    def report_progress(self, key: Hashable, amount: float, status: str = "") -> None:
        """Set the total amount of work completed under `key`."""
        self._amounts[key] = amount
        self._status = status or self._status
        self._last_key = key

    def get_last_key(self) -> Hashable:
        """Return the key of the latest `report_progress` call, or None."""
        return self._last_key

    def record_actor_start(self, pool_index: int) -> int:
        """Return the number of actor starts in the pool since its last `end_activity` call."""
        self._actor_start_counts[pool_index] += 1
        return self._actor_start_counts[pool_index]

    def begin_activity(self, key: Hashable, description: str, is_write: bool = False) -> None:
        self._activities.pop(key, None)
        self._activities[key] = _Activity(description, is_write)

    def end_activity(self, key: Hashable, pool_index: int) -> None:
        self._activities.pop(key, None)
        self._actor_start_counts[pool_index] = 0

    def get_unfinished_keys(self) -> list[Hashable]:
        return list(self._activities)

    def get_snapshot(self) -> ProgressSnapshot:
        activities = list(self._activities.values())
        # A blocked write stalls all earlier pools, so it is the likelier cause.
        candidates = [activity for activity in activities if activity.is_write] or activities
        description = candidates[-1].description if candidates else ""
        return ProgressSnapshot(sum(self._amounts.values()), self._status, description)


@contextmanager
def start_progress_actor(
    on_progress: ProgressCallback,
    completed: int,
    total: int,
    get_unavailable_reason: Callable[[], str] | None = None,
) -> Iterator[ActorHandle]:
    """Yield a `ProgressActor`, whose amounts a thread adds to `completed` and reports.

    If `get_unavailable_reason` is given, a stall is reported too, with its cause. That function
    returns why no actor can run, or "".
    """
    actor_class = ray.remote(ProgressActor)
    actor = actor_class.options(num_cpus=0, label_selector=get_driver_node_selector()).remote()
    stop_event = threading.Event()

    def poll_progress() -> None:
        previous_amount = 0.0
        last_change_time = time.monotonic()
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            try:
                snapshot = ray.get(actor.get_snapshot.remote())
            except ray.exceptions.RayError:
                return
            if snapshot.completed != previous_amount:
                previous_amount = snapshot.completed
                last_change_time = time.monotonic()

            status = snapshot.status
            stalled_seconds = time.monotonic() - last_change_time
            if get_unavailable_reason and stalled_seconds > _STALL_THRESHOLD_SECONDS:
                status = _describe_stall(
                    stalled_seconds, get_unavailable_reason() or snapshot.activity
                )
            on_progress(min(completed + snapshot.completed, total), total, status)

    on_progress(completed, total, "")
    thread = threading.Thread(target=poll_progress, daemon=True)
    thread.start()
    try:
        yield actor
    finally:
        stop_event.set()
        ray.kill(actor)
        thread.join()


def _describe_stall(stalled_seconds: float, cause: str) -> str:
    duration = timedelta(minutes=stalled_seconds // 60)
    return f"no progress for {duration}: {cause or 'waiting for Ray to start the actors'}"
