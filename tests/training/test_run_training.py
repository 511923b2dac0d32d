"""The order of `run_training`'s steps, with a launcher that starts no worker."""

from contextlib import contextmanager

import pytest

from pga import PgaError
from pga.core.errors import ErrorCode
from pga.core.progress import Reporter
from pga.runs.run import Run
from pga.training.launcher import TrainingLauncher, load_training_launcher
from pga.training.run_training import TrainingPlan, run_training


class RecordingLauncher(TrainingLauncher):
    def __init__(self):
        self.calls = []

    @contextmanager
    def connect(self):
        self.calls.append("connect")
        yield
        self.calls.append("disconnect")

    def resolve_placement(self, request):
        self.calls.append("resolve_placement")
        if request == "too many workers":
            raise PgaError(request, ErrorCode.INVALID_SETTING)

    def launch(self, workload, placement, on_progress):
        self.calls.append("launch")
        assert workload.output.read_settings()
        workload.output.store.write("model", b"")


class StubPlan(TrainingPlan):
    def __init__(self, output_url, seed=0, worker_request=None):
        self.output = Run(output_url)
        self._seed = seed
        self._worker_request = worker_request

    def get_config(self):
        return {"kind": "stub", "recipe_version": 1, "precision": "fp32", "seed": self._seed}

    def is_finished(self):
        return self.output.store.exists("model")

    def get_worker_request(self):
        return self._worker_request

    def prepare_workload(self, reporter):
        return self

    def finish(self):
        return "result"


@pytest.fixture
def launcher(monkeypatch):
    launcher = RecordingLauncher()
    monkeypatch.setattr("pga.training.run_training.load_training_launcher", lambda: launcher)
    return launcher


def test_finished_plan_does_not_connect_again(launcher, tmp_path):
    for _ in range(2):
        assert run_training(StubPlan(tmp_path), Reporter()) == "result"
    assert launcher.calls == ["connect", "resolve_placement", "launch", "disconnect"]


def test_finished_output_with_other_settings_is_rejected(launcher, tmp_path):
    run_training(StubPlan(tmp_path), Reporter())
    with pytest.raises(PgaError, match="seed") as raised:
        run_training(StubPlan(tmp_path, seed=1), Reporter())
    assert raised.value.code == ErrorCode.OUTPUT_CONFLICT


def test_failed_placement_writes_no_settings(launcher, tmp_path):
    plan = StubPlan(tmp_path, worker_request="too many workers")
    with pytest.raises(PgaError, match="too many workers"):
        run_training(plan, Reporter())
    assert plan.output.read_settings() is None


def test_entry_point_provides_launcher():
    assert isinstance(load_training_launcher(), TrainingLauncher)
