import pytest
from ray.data.exceptions import SystemException
from ray.exceptions import RayTaskError, WorkerCrashedError
from ray.train import WorkerGroupError

from actors.cluster.errors import reraise_pga_errors, reraise_root_cause
from pga.core.errors import ErrorCode, PgaError


def wrap_in_task_error(cause):
    task_error = RayTaskError("function", "Traceback", cause, proctitle="worker", ip="127.0.0.1")
    return task_error.as_instanceof_cause()


def wrap_in_worker_group_error(cause):
    return WorkerGroupError("Traceback", {0: WorkerCrashedError(), 1: wrap_in_task_error(cause)})


WRAPPERS = [wrap_in_task_error, wrap_in_worker_group_error]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("reraise", [reraise_pga_errors, reraise_root_cause])
def test_pga_error_is_unwrapped(wrap, reraise):
    cause = PgaError("The disk is full.", ErrorCode.STORAGE_ERROR)
    with pytest.raises(PgaError) as raised, reraise():
        raise wrap(cause)
    assert raised.value is cause


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_other_error_is_unwrapped_only_as_root_cause(wrap):
    cause = ValueError("bad shape")
    wrapper = wrap(cause)
    with pytest.raises(type(wrapper)) as raised, reraise_pga_errors():
        raise wrapper
    assert raised.value is wrapper

    with pytest.raises(ValueError) as raised, reraise_root_cause():
        raise wrapper
    assert raised.value is cause
    assert cause.__cause__ is None


def test_pga_error_takes_priority_over_other_ranks_errors():
    cause = PgaError("The disk is full.", ErrorCode.STORAGE_ERROR)
    with pytest.raises(PgaError), reraise_pga_errors():
        raise WorkerGroupError("Traceback", {0: RuntimeError("connection closed"), 1: cause})


def test_root_cause_is_not_ray_data_placeholder():
    with pytest.raises(WorkerCrashedError) as raised, reraise_root_cause():
        raise WorkerCrashedError() from SystemException()
    assert raised.value.__cause__ is None


def test_driver_error_is_unchanged():
    cause = KeyError("key")
    with pytest.raises(ValueError) as raised, reraise_root_cause():
        raise ValueError("driver") from cause
    assert raised.value.__cause__ is cause
