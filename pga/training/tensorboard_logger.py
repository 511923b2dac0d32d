"""Writes a training's scalars as TensorBoard event files, to a local directory or to S3."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pga.storage.base import Store

TENSORBOARD_DIRECTORY = "tensorboard"

_MIN_FLUSH_INTERVAL_SECONDS = 30
# The interval grows with the elapsed time, so that a long training writes few files.
_FLUSH_INTERVAL_RATIO = 0.02


class _Scalar(NamedTuple):
    tag: str
    value: float
    step: int
    wall_time: float


class TensorBoardLogger:
    """S3 cannot append to an object, so each flush writes a new event file."""

    def __init__(self, store: Store, first_step: int) -> None:
        self._store = store
        self._scalars: list[_Scalar] = []
        # TensorBoard discards the events that an earlier attempt logged from this step on.
        self._purge_step: int | None = first_step
        self._start_time = time.time()
        self._last_flush_time = self._start_time

    def log_scalars(self, step: int, group: str, values: dict[str, float]) -> None:
        now = time.time()
        for name, value in values.items():
            self._scalars.append(_Scalar(f"{group}/{name}", value, step, now))
        elapsed_seconds = now - self._start_time
        flush_interval = max(_MIN_FLUSH_INTERVAL_SECONDS, _FLUSH_INTERVAL_RATIO * elapsed_seconds)
        if now - self._last_flush_time > flush_interval:
            self.flush()

    def flush(self) -> None:
        from tensorboardX import SummaryWriter

        if not self._scalars:
            return
        with TemporaryDirectory() as temp_directory:
            with SummaryWriter(temp_directory, purge_step=self._purge_step) as writer:
                for scalar in self._scalars:
                    writer.add_scalar(scalar.tag, scalar.value, scalar.step, scalar.wall_time)
            event_files = sorted(Path(temp_directory).iterdir())
            content = b"".join(event_file.read_bytes() for event_file in event_files)
        self._store.write(f"{TENSORBOARD_DIRECTORY}/events.out.tfevents.{time.time():.6f}", content)
        self._scalars = []
        self._purge_step = None
        self._last_flush_time = time.time()
