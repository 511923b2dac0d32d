"""Peak memory of a command and all its descendants: `python -m benchmarks.memory pga generate ...`

It sums proportional set sizes, so that shared pages count once. That needs Linux.
"""

import json
import sys
import threading
import time
from contextlib import suppress
from typing import IO, NamedTuple

import psutil

TARGET_GB = 8

_MIN_POLL_INTERVAL_SECONDS = 0.05
_MAX_POLL_INTERVAL_SECONDS = 5


class CommandMeasurement(NamedTuple):
    exit_code: int
    seconds: float
    peak_gb: float


def measure_command(command: list[str], output: IO[str] | None = None) -> CommandMeasurement:
    start_time = time.perf_counter()
    sampled_bytes = [0]
    stop_event = threading.Event()

    def get_poll_interval() -> float:
        # Reading the sizes is slow, so the interval grows with the command's running time.
        elapsed_seconds = time.perf_counter() - start_time
        return min(_MAX_POLL_INTERVAL_SECONDS, _MIN_POLL_INTERVAL_SECONDS + elapsed_seconds / 10)

    def sample_memory(process: psutil.Process) -> None:
        while not stop_event.wait(get_poll_interval()):
            sampled_bytes.append(_sum_process_tree_bytes(process))

    with psutil.Popen(command, stdout=output, stderr=output) as process:
        threading.Thread(target=sample_memory, args=(process,), daemon=True).start()
        exit_code = process.wait()
        stop_event.set()
    return CommandMeasurement(exit_code, time.perf_counter() - start_time, max(sampled_bytes) / 1e9)


def _sum_process_tree_bytes(root: psutil.Process) -> int:
    total_bytes = 0
    with suppress(psutil.Error):  # Any process may exit at any time.
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total_bytes += process.memory_full_info().pss
    return total_bytes


def main(command: list[str]) -> int:
    exit_code, seconds, peak_gb = measure_command(command)
    result = {"peak_gb": round(peak_gb, 2), "target_gb": TARGET_GB, "seconds": round(seconds)}
    print(json.dumps(result))
    return exit_code or int(peak_gb >= TARGET_GB)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
