"""Fails if the installed Ray changes anything that `actors.cluster.compat` relies on."""

import dataclasses
import inspect
import os
from pathlib import Path

import pytest
import ray.data
import ray.train
from ray._common.usage import usage_lib
from ray._private import ray_constants, services, worker
from ray._private.authentication import authentication_token_setup
from ray.data._internal.execution.no_progress_guard import NoProgressGuard
from ray.data._internal.execution.operators import actor_pool_map_operator
from ray.data.exceptions import SystemException
from ray.exceptions import RayTaskError
from ray.train.v2._internal.exceptions import UserExceptionWithTraceback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from actors.cluster import compat


def test_isolation_selects_loopback_and_disables_usage_reports(monkeypatch):
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)  # Raises if it is undefined.
    monkeypatch.setattr(worker, "_global_node", None)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: "external")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    environment = dict(os.environ)

    with compat.isolate_embedded_cluster():
        assert services.get_node_ip_address() == "127.0.0.1"
        assert os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] == "0"
        assert not usage_lib.usage_stats_enabled()

    assert services.get_node_ip_address() == "external"
    assert dict(os.environ) == environment


def test_ray_init_loads_token_from_environment():
    """`test_connection.py` checks that a running embedded cluster requires the token."""
    assert "ensure_token_if_auth_enabled(" in inspect.getsource(worker)
    assert "AuthenticationTokenLoader" in inspect.getsource(authentication_token_setup)
    assert b"RAY_AUTH_TOKEN\0" in Path(ray._raylet.__file__).read_bytes()


def test_head_home_prevents_cloud_metadata_requests(monkeypatch):
    head_module = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    config_path = f"~/{compat.BOOTSTRAP_CONFIG_NAME}"
    assert f'expanduser("{config_path}")' in head_module.read_text()
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: "requested")

    with compat.create_head_home() as home, compat.use_head_home(home):
        config = usage_lib.get_cluster_config_to_report(Path(config_path).expanduser())

    assert config.cloud_provider == "local"


def test_monitor_command_line_includes_config_path(monkeypatch, tmp_path):
    commands = []
    monkeypatch.setattr(
        services, "start_ray_process", lambda command, *_, **__: commands.append(command)
    )
    services.start_monitor("127.0.0.1:1", str(tmp_path), autoscaling_config="cluster.yaml")
    assert {"--gcs-address=127.0.0.1:1", "--autoscaling-config=cluster.yaml"} <= set(commands[0])


def test_data_context_defines_overridden_fields():
    overrides = compat.get_data_context_overrides(drop_failed_blocks=True)
    assert overrides.keys() <= {field.name for field in dataclasses.fields(ray.data.DataContext)}
    assert not NoProgressGuard({}, overrides["execution_no_progress_timeout_s"]).enabled
    assert "allowed to have errors, unlimited if negative" in " ".join(
        ray.data.DataContext.__doc__.split()
    )


def test_dataset_map_forwards_actor_retry_options():
    parameters = inspect.signature(ray.data.Dataset.map).parameters
    assert parameters["ray_remote_args"].kind is inspect.Parameter.VAR_KEYWORD
    operator_source = inspect.getsource(actor_pool_map_operator)
    for name in compat.get_actor_retry_options(0):
        assert f'"{name}" not in ray_remote_args' in operator_source


@pytest.mark.parametrize(
    "wrap",
    [
        lambda cause: RayTaskError("function", "", cause, proctitle="worker", ip="127.0.0.1"),
        lambda cause: UserExceptionWithTraceback(cause, ""),
        lambda cause: ray.train.WorkerGroupError("", {0: cause}),
        lambda cause: ray.train.ControllerError(cause),
    ],
)
def test_ray_exceptions_expose_wrapped_exception(wrap):
    cause = ValueError("bad shape")
    assert compat.is_ray_exception(wrap(cause))
    assert compat.get_wrapped_exceptions(wrap(cause)) == [cause]


def test_ray_data_placeholder_is_ray_exception():
    assert compat.is_ray_exception(SystemException())
    assert not compat.is_ray_exception(ValueError())


def test_ray_train_exits_on_interrupt():
    assert "sys.exit(0)" in inspect.getsource(DataParallelTrainer._register_sigint_handler)
    with pytest.raises(KeyboardInterrupt), compat.translate_train_interrupt():
        raise SystemExit(0)
