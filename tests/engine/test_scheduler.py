from pga.engine.request import Request
from pga.engine.scheduler import Scheduler
from pga.engine.search.base import Hypothesis


class FakeKVCache:
    def __init__(self, capacity):
        self.capacity = capacity
        self.allocated_slots = set()

    def can_allocate(self):
        return len(self.allocated_slots) < self.capacity

    def allocate(self, slot, request):
        self.allocated_slots.add(slot)

    def free(self, slot, may_contain_nan):
        self.allocated_slots.remove(slot)


def make_requests(request_count):
    return (Request(None, 0, 5, seed=index) for index in range(request_count))


def test_scheduler_consumes_no_request_beyond_the_cache_capacity():
    requests = make_requests(5)
    scheduler = Scheduler(requests, FakeKVCache(capacity=2))

    scheduled_requests = scheduler.schedule([4, 7, 9])

    assert [(request.slot, request.seed) for request in scheduled_requests] == [(4, 0), (7, 1)]
    assert not scheduler.is_occupied(9)
    assert next(requests).seed == 2


def test_scheduler_reuses_slots_and_returns_outputs_in_request_order():
    scheduler = Scheduler(make_requests(3), FakeKVCache(capacity=2))
    expected = [[Hypothesis([index], 0.0)] for index in range(3)]

    scheduler.schedule([0, 1])
    scheduler.finish(1, expected[1], may_contain_nan=False)
    scheduler.schedule([1])
    scheduler.finish(1, expected[2], may_contain_nan=False)
    assert scheduler.schedule([1]) == []
    assert scheduler.has_running_requests()
    scheduler.finish(0, expected[0], may_contain_nan=False)

    assert not scheduler.has_running_requests()
    assert scheduler.outputs == expected
