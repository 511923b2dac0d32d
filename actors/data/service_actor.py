"""Hosts each of a job's services in one actor, so that its limits apply to the whole cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray.actor import ActorHandle

from actors.cluster.errors import reraise_pga_errors
from actors.cluster.resources import get_driver_node_selector
from pga.pipeline.service import Service, ServiceContext, ServiceSpec

_MAX_CONCURRENT_CALLS = 1024
_CLOSE_TIMEOUT_SECONDS = 120


class _ServiceActor:
    def __init__(self) -> None:
        self._service: Service | None = None

    def start(self, spec: ServiceSpec, context: ServiceContext) -> None:
        """`context` holds secrets, and Ray stores a constructor's arguments but not a call's."""
        self._service = spec.start(context)

    def call_method(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return getattr(self._service, name)(*args, **kwargs)

    def close(self) -> None:
        if self._service is not None:
            self._service.close()


class ServiceProxy:
    """Forwards public method calls to a service's actor and waits for them. It is picklable."""

    def __init__(self, actor: ActorHandle) -> None:
        self._actor = actor

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):  # Pickle looks for special methods, which must not be forwarded.
            raise AttributeError(name)
        return partial(self._call_method, name)

    def _call_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        with reraise_pga_errors():
            return ray.get(self._actor.call_method.remote(name, args, kwargs))


@contextmanager
def start_service_actor(spec: ServiceSpec, context: ServiceContext) -> Iterator[ServiceProxy]:
    """Run a service on the driver's node, so that its secrets reach no other node."""
    actor_class = ray.remote(_ServiceActor)
    actor = actor_class.options(
        num_cpus=0,
        max_concurrency=_MAX_CONCURRENT_CALLS,
        label_selector=get_driver_node_selector(),
    ).remote()
    try:
        with reraise_pga_errors():
            ray.get(actor.start.remote(spec, context))
        yield ServiceProxy(actor)
    finally:
        try:
            ray.wait([actor.close.remote()], timeout=_CLOSE_TIMEOUT_SECONDS)
        finally:
            ray.kill(actor)
