"""Collective operations on Python objects. Every rank must make the same calls."""

from typing import Any, TypeVar

import torch.distributed as dist

Value = TypeVar("Value")


def all_gather_values(value: Value) -> list[Value]:
    """Return every rank's `value`, in rank order."""
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values
