import subprocess
import sys

import pytest
import torch

from pga.config.settings import RunOptions
from pga.core.errors import ErrorCode, PgaError
from pga.execution.local_executor import LocalExecutor
from pga.execution.run_job import is_small_job, run_job, select_executor
from tests.execution.fakes import EchoServiceSpec, EchoStage, UppercaseStage, make_job, make_texts


@pytest.mark.parametrize(
    ("document_count", "is_resuming", "ray_address", "expected"),
    [
        (32, False, "", "LocalExecutor"),
        (33, False, "", "RayExecutor"),
        (1, True, "", "RayExecutor"),
        (1, False, "127.0.0.1:9", "RayExecutor"),
    ],
)
def test_select_executor(tmp_path, monkeypatch, document_count, is_resuming, ray_address, expected):
    monkeypatch.setenv("RAY_ADDRESS", ray_address)
    job = make_job(tmp_path, make_texts(document_count), UppercaseStage(relative_cost=1))
    options = RunOptions(max_gpus=2, retry_failed=True)

    executor = select_executor(job, options, is_resuming=is_resuming)

    assert type(executor).__name__ == expected
    assert (executor.max_gpus, executor.retry_failed) == (2, True)


def test_job_with_models_is_not_small_if_local_gpu_is_excluded(tmp_path, monkeypatch, bart):
    monkeypatch.setattr("pga.execution.run_job.get_default_device", lambda: torch.device("cuda"))
    job = make_job(tmp_path, ["a"], UppercaseStage())
    assert is_small_job(job, max_gpus=0)

    job.pipeline.models.get_model("abstractor", bart)
    assert not is_small_job(job, max_gpus=0)
    assert is_small_job(job, max_gpus=None)


def test_finished_job_needs_no_executor(tmp_path, monkeypatch):
    job = make_job(tmp_path, make_texts(3), UppercaseStage())
    manifest = run_job(job, RunOptions())
    assert manifest["rows"] == 3

    monkeypatch.delattr("pga.execution.run_job.select_executor")
    assert run_job(job, RunOptions()) == manifest


def test_resumed_job_keeps_stored_precision(tmp_path, monkeypatch):
    make_job(tmp_path, ["a"], UppercaseStage()).begin("int8")
    job = make_job(tmp_path, ["a"], UppercaseStage(), precision="auto")
    calls = []

    def select_local_executor(job, options, *, is_resuming):
        calls.append((job.pipeline.models.precision, is_resuming))
        return LocalExecutor()

    monkeypatch.setattr("pga.execution.run_job.select_executor", select_local_executor)
    monkeypatch.setattr("pga.execution.local_executor.resolve_precision", lambda value, _: value)
    run_job(job, RunOptions())
    assert calls == [("int8", True)]


def test_unavailable_service_stops_job_before_run_begins(tmp_path):
    spec = EchoServiceSpec(tmp_path / "events", is_available=False)
    job = make_job(tmp_path, ["a"], EchoStage(spec))

    with pytest.raises(PgaError, match="is down") as raised:
        run_job(job, RunOptions())

    assert raised.value.code is ErrorCode.ENDPOINT_ERROR
    assert job.run.read_settings() is None
    assert not spec.event_log.exists()


_SMALL_JOB_SCRIPT = """
import sys
from pathlib import Path
from pga.config.settings import RunOptions
from pga.execution.run_job import run_job
from tests.execution.fakes import UppercaseStage, make_job

run_job(make_job(Path(sys.argv[1]), ["a"], UppercaseStage()), RunOptions())
sys.exit("ray" in sys.modules)
"""


def test_small_job_does_not_import_ray(tmp_path, pytestconfig):
    command = [sys.executable, "-c", _SMALL_JOB_SCRIPT, str(tmp_path)]
    assert subprocess.run(command, cwd=pytestconfig.rootpath).returncode == 0
