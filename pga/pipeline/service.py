"""Objects of which a job has exactly one, such as a rate-limited API client."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

from pga.storage.base import Store


class Service(Protocol):
    """A running service. Its methods must be thread-safe, with picklable arguments and results."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class ServiceContext:
    """What the executor provides to a service as it starts."""

    secrets: Mapping[str, str] = field(repr=False)  # the result of `ServiceSpec.read_secrets`
    store: Store | None = None  # the run's directory, or None if no run is written
    retry_failed: bool = False


class ServiceSpec(ABC):
    """How to start a service. It is pickled to every worker, so it must hold no secret."""

    name: ClassVar[str]
    # Environment variables that are read on the driver and passed only to the service.
    secret_variables: ClassVar[tuple[str, ...]] = ()

    def read_secrets(self) -> dict[str, str]:
        return {variable: os.environ.get(variable, "") for variable in self.secret_variables}

    def check_available(self) -> None:  # noqa: B027
        """Raise `PgaError` if the service could not work. Called before any worker starts."""

    @abstractmethod
    def start(self, context: ServiceContext) -> Service: ...
