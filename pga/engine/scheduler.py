"""Continuous batching: a fixed number of slots, each of which takes the next request when free."""

from collections.abc import Iterable
from typing import NamedTuple

from pga.engine.kv_cache_manager import KVCacheManager
from pga.engine.request import Request
from pga.engine.search.base import Hypothesis
from pga.engine.search.rewards import Rewards


class ScheduledRequest(NamedTuple):
    """A newly admitted request. It omits the encoder output, so that memory can be freed."""

    slot: int
    min_length: int
    max_length: int
    seed: int
    rewards: Rewards | None


class Scheduler:
    """Assigns requests to slots, and collects their hypotheses in request order."""

    def __init__(self, requests: Iterable[Request], kv_cache: KVCacheManager) -> None:
        self.outputs: list[list[Hypothesis]] = []
        self._waiting_requests = iter(requests)
        self._request_index_by_slot: dict[int, int] = {}
        self._kv_cache = kv_cache

    def has_running_requests(self) -> bool:
        return bool(self._request_index_by_slot)

    def is_occupied(self, slot: int) -> bool:
        return slot in self._request_index_by_slot

    def schedule(self, free_slots: list[int]) -> list[ScheduledRequest]:
        """Admit waiting requests to `free_slots`, for as long as the KV cache has capacity."""
        scheduled_requests = []
        for slot in free_slots:
            if not self._kv_cache.can_allocate():
                break
            request = next(self._waiting_requests, None)
            if request is None:
                break
            self._kv_cache.allocate(slot, request)
            self._request_index_by_slot[slot] = len(self.outputs)
            self.outputs.append([])
            scheduled_requests.append(
                ScheduledRequest(
                    slot=slot,
                    min_length=request.min_length,
                    max_length=request.max_length,
                    seed=request.seed,
                    rewards=request.rewards,
                )
            )
        return scheduled_requests

    def finish(self, slot: int, hypotheses: list[Hypothesis], may_contain_nan: bool) -> None:
        """Record the output of the request in `slot`, and free the slot's KV cache."""
        self.outputs[self._request_index_by_slot.pop(slot)] = hypotheses
        self._kv_cache.free(slot, may_contain_nan)
