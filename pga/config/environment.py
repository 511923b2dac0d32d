"""The environment variables that configure pga's processes."""

import os

from pga.core.errors import ErrorCode, PgaError

# The engine frees and reallocates the same large tensors at every step. These settings keep that
# memory in the process and on huge pages, which avoids page faults.
ALLOCATOR_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "THP_MEM_ALLOC_ENABLE": "1",
}


def get_actors_per_gpu(default: int = 1) -> int:
    """Return how many processes share each GPU."""
    value = os.environ.get("PGA_ACTORS_PER_GPU") or str(default)
    if value not in ("1", "2", "4", "8"):
        raise PgaError(
            f"PGA_ACTORS_PER_GPU is {value!r}. Set it to 1, 2, 4 or 8.", ErrorCode.INVALID_SETTING
        )
    return int(value)
