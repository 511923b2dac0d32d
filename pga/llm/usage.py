"""Counts a job's answers and tokens. `Run.finish` sums the files of all jobs."""

import json
import threading
import time
import uuid
from collections import Counter

from pga.llm.messages import ChatAnswer
from pga.storage.base import Store

_FLUSH_INTERVAL_SECONDS = 2


class UsageTracker:
    """Thread-safe. Without a `store`, the counts stay in memory."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._file_name = f"usage/{uuid.uuid4().hex}.json"
        self._counts = Counter[str]()
        self._counts_lock = threading.Lock()
        # Serializes writes, so that older counts never overwrite newer ones.
        self._write_lock = threading.Lock()
        self._last_flush_time = 0.0

    def record_answer(self, answer: ChatAnswer) -> None:
        outcome_key = answer.error.value if answer.error else "summaries"
        with self._counts_lock:
            self._counts["answers"] += 1
            self._counts["prompt_tokens"] += answer.prompt_tokens
            self._counts["completion_tokens"] += answer.completion_tokens
            self._counts[outcome_key] += 1

    def get_counts(self) -> dict[str, int]:
        with self._counts_lock:
            return dict(self._counts)

    def flush_if_due(self) -> None:
        if time.monotonic() - self._last_flush_time > _FLUSH_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._last_flush_time = time.monotonic()
        with self._write_lock:
            counts = self.get_counts()
            if self._store and counts:
                self._store.write(self._file_name, json.dumps(counts).encode())
