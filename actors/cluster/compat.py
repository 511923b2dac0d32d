"""Every use of a private, undocumented or deprecated part of Ray.

`tests/actors/cluster/test_compat.py` checks each of them against the installed version of Ray.
"""

import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil
from ray._private import ray_constants

# Ray caches its token for the life of a process, so all embedded clusters must share one.
_AUTH_TOKEN = secrets.token_hex(32)

BOOTSTRAP_CONFIG_NAME = "ray_bootstrap_config.yaml"
BOOTSTRAP_CONFIG_TEXT = "provider: {type: local}\n"

# A spot node can be reclaimed while its actors start, which must not stop the other actors.
_MAX_CONSECUTIVE_ACTOR_INIT_DEATHS = 10
_UNLIMITED = -1

# The attributes in which Ray Core's and Ray Train's exceptions hold another exception.
_WRAPPED_EXCEPTION_ATTRIBUTES = ("cause", "_base_exc", "controller_failure")


@contextmanager
def isolate_embedded_cluster() -> Iterator[None]:
    """Keep a cluster that runs within the block on loopback, silent and token-protected."""
    variables = {
        # Despite its name, this binds Ray to loopback on every operating system.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # A token file would not work, because the head and the workers have different homes.
        "RAY_AUTH_TOKEN": _AUTH_TOKEN,
        "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
    }
    # Ray's subprocesses read the first variable, but this process read it when it imported Ray.
    previous_value = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with _override_environment(variables):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = previous_value


@contextmanager
def create_head_home() -> Iterator[str]:
    """Yield a temporary home directory that holds a cluster config.

    Even with usage reports disabled, a Ray head queries cloud metadata addresses to identify its
    provider, unless it finds a cluster config in its home directory.
    """
    with tempfile.TemporaryDirectory(prefix="pga-ray-") as directory:
        Path(directory, BOOTSTRAP_CONFIG_NAME).write_text(BOOTSTRAP_CONFIG_TEXT)
        yield directory


@contextmanager
def use_head_home(directory: str) -> Iterator[None]:
    """Set HOME for the processes that start within the block. User site packages still load."""
    with _override_environment({"HOME": directory, "PYTHONUSERBASE": site.getuserbase()}):
        yield


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def find_autoscaling_config(gcs_address: str) -> Path | None:
    """Return the config file of the cluster's autoscaler, if that runs on this machine.

    Ray has no API for this, so the path is read from the command line of its monitor process.
    KubeRay's autoscaler has no such file.
    """
    for process in psutil.process_iter(["cmdline"]):
        options = {}
        for argument in process.info["cmdline"] or []:
            name, _, value = argument.partition("=")
            options[name] = value
        path = options.get("--autoscaling-config")
        if path and options.get("--gcs-address") == gcs_address and Path(path).is_file():
            return Path(path)
    return None


def get_data_context_overrides(*, drop_failed_blocks: bool) -> dict[str, bool | int]:
    """Return the fields to set on `ray.data.DataContext`, which accepts unknown names silently."""
    return {
        "enable_progress_bars": False,
        # One shard can take arbitrarily long on a CPU.
        "execution_no_progress_timeout_s": _UNLIMITED,
        "max_consecutive_actor_init_deaths": _MAX_CONSECUTIVE_ACTOR_INIT_DEATHS,
        # This also covers a block whose actor died, provided that the task is not retried.
        "max_errored_blocks": _UNLIMITED if drop_failed_blocks else 0,
    }


def get_actor_retry_options(retry_count: int) -> dict[str, int]:
    """Return the deprecated keywords of `Dataset.map` that bound an actor pool's retries.

    By default Ray Data retries without limit, so a row that kills its actor would hang the job.
    """
    return {"max_restarts": retry_count, "max_task_retries": retry_count}


def is_ray_exception(error: BaseException) -> bool:
    """Ray Core, Ray Data and Ray Train have no common base class for their exceptions."""
    return type(error).__module__.partition(".")[0] == "ray"


def get_wrapped_exceptions(error: BaseException) -> list[BaseException]:
    """Return the exceptions that one of Ray's exceptions carries from another process."""
    values = [getattr(error, name, None) for name in _WRAPPED_EXCEPTION_ATTRIBUTES]
    values += getattr(error, "worker_failures", {}).values()
    return [value for value in values if isinstance(value, BaseException)]


@contextmanager
def translate_train_interrupt() -> Iterator[None]:
    """Ray Train handles Ctrl-C with `sys.exit(0)`, which a script would mistake for success."""
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
