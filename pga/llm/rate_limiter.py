"""Spaces out the requests of many threads."""

import math
import threading
import time


class RateLimiter:
    """Admits one request per interval, with no bursts. It is thread-safe."""

    def __init__(self, requests_per_minute: float | None, stop_event: threading.Event) -> None:
        self._interval_seconds = 60 / (requests_per_minute or math.inf)
        self._stop_event = stop_event
        self._lock = threading.Lock()
        self._next_request_time = 0.0

    def acquire(self) -> bool:
        """Block until a request may be sent. Return False as soon as `stop_event` is set."""
        while not self._stop_event.is_set():
            with self._lock:
                wait_seconds = self._next_request_time - time.monotonic()
                if wait_seconds <= 0:
                    self._next_request_time = time.monotonic() + self._interval_seconds
                    return True
            self._stop_event.wait(wait_seconds)
        return False

    def delay_requests(self, seconds: float) -> None:
        """Admit no request for at least `seconds`."""
        with self._lock:
            self._next_request_time = max(self._next_request_time, time.monotonic() + seconds)
