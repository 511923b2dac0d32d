import os
import subprocess
import sys

import pytest

from actors.cluster.connection import connect
from actors.data.executor import RayExecutor
from pga.core.errors import ErrorCode, PgaError
from pga.core.progress import ignore_progress
from tests.execution.fakes import (
    SECRET_VARIABLE,
    SHARD_SIZE,
    EchoServiceSpec,
    EchoStage,
    make_job,
    read_summaries,
)


@pytest.fixture(scope="module")
def embedded_cluster():
    with connect(log_to_driver=False):
        yield


@pytest.mark.slow
def test_actors_share_one_service_that_gets_the_drivers_secret(
    embedded_cluster, tmp_path, monkeypatch
):
    # The cluster is already running, so no worker inherits this variable.
    monkeypatch.setenv(SECRET_VARIABLE, "password")
    event_log = tmp_path / "events"
    job = make_job(tmp_path, ["a"] * 2 * SHARD_SIZE, EchoStage(EchoServiceSpec(event_log)))
    executor = RayExecutor(max_gpus=0, retry_failed=True)

    executor.run(job, job.get_pending_shards(), ignore_progress)

    [summary] = set(read_summaries(job))
    text, secret_length, service_pid = summary.split()
    assert (text, secret_length) == ("a!", "8")
    assert int(service_pid) != os.getpid()
    assert event_log.read_text() == f"start store={job.run.url} retry_failed=True\nclose\n"
    assert [pool.stages for pool in executor.last_pools] == [job.pipeline.stages]
    assert job.pipeline.stages[0].service is None


@pytest.mark.slow
def test_service_error_preserves_error_code(embedded_cluster, tmp_path):
    event_log = tmp_path / "events"
    job = make_job(tmp_path, ["reject"], EchoStage(EchoServiceSpec(event_log)))

    with pytest.raises(PgaError) as raised:
        RayExecutor(max_gpus=0).run(job, job.get_pending_shards(), ignore_progress)

    assert str(raised.value) == "The service rejected the text."
    assert raised.value.code is ErrorCode.ENDPOINT_ERROR
    assert event_log.read_text().endswith("close\n")


def test_reading_task_and_progress_actor_do_not_import_torch():
    script = (
        "import sys, actors.cluster.progress, actors.data.dataset; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
