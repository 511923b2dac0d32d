import queue

from actors.cluster import progress
from actors.cluster.connection import connect

MAX_STATUS_COUNT = 120


def test_stall_is_reported_with_cause(monkeypatch):
    monkeypatch.setattr(progress, "_STALL_THRESHOLD_SECONDS", 0.6)
    statuses = queue.Queue()
    unavailable_reason = ""

    def wait_for_status(suffix):
        while not (status := statuses.get(timeout=60)).endswith(suffix):
            assert statuses.unfinished_tasks < MAX_STATUS_COUNT, status
        return status

    def on_progress(completed, total, status):
        statuses.put(status)

    with (
        connect(),
        progress.start_progress_actor(on_progress, 0, 9, lambda: unavailable_reason) as actor,
    ):
        assert wait_for_status("start the actors").startswith("no progress for 0:00:00: ")
        actor.begin_activity.remote(1, "writing shard 1", is_write=True)
        actor.begin_activity.remote(2, "working on shard 2")
        wait_for_status("writing shard 1")
        unavailable_reason = "no worker"
        wait_for_status("no worker")


def test_snapshot_counts_retried_work_once_and_prefers_writes():
    actor = progress.ProgressActor()
    actor.report_progress("a", 3, "first")
    actor.report_progress("b", 2)
    actor.report_progress("a", 1)
    actor.begin_activity("a", "upload", is_write=True)
    actor.begin_activity("b", "compute")
    assert actor.get_snapshot() == (3, "first", "upload")

    actor.end_activity("a", pool_index=0)
    assert actor.get_snapshot().activity == "compute"
    assert actor.get_unfinished_keys() == ["b"]
