"""Stages, a service and jobs that need no model. Ray's workers can import this module."""

import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pga.core.document import Candidate, Document
from pga.core.errors import ErrorCode, PgaError
from pga.execution.job import Job
from pga.models.registry import ModelRegistry
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.service import ServiceSpec
from pga.pipeline.stage import Stage, StageResources
from pga.readers.materialized_corpus import MaterializedCorpus

SECRET_VARIABLE = "FAKE_SERVICE_SECRET"
# Every job's shards have this many documents, unless it has over 4,096.
SHARD_SIZE = 32


@dataclass
class UppercaseStage(Stage):
    """Summarizes a text as its upper case, and raises for the texts in `bad_texts`."""

    name = "UppercaseStage"
    relative_cost: float = 0.001
    bad_texts: tuple[str, ...] = ()
    is_set_up: bool = False

    def get_resources(self):
        return StageResources(relative_cost=self.relative_cost)

    def setup(self, context):
        self.is_set_up = True

    def process_batch(self, documents, cache):
        assert self.is_set_up
        for document in documents:
            if document.text in self.bad_texts:
                raise ValueError(f"cannot process {document.text}")
            document.candidates.append(Candidate(document.text.upper()))


@dataclass
class EchoService:
    event_log: Path
    secret: str

    def echo(self, text, *, suffix):
        if text == "reject":
            raise PgaError("The service rejected the text.", ErrorCode.ENDPOINT_ERROR)
        return f"{text}{suffix} {len(self.secret)} {os.getpid()}"

    def close(self):
        with self.event_log.open("a") as file:
            file.write("close\n")


@dataclass(frozen=True)
class EchoServiceSpec(ServiceSpec):
    """Records its service's start and close in the file `event_log`."""

    name = "echo"
    secret_variables = (SECRET_VARIABLE,)
    event_log: Path
    is_available: bool = True

    def check_available(self):
        if not self.is_available:
            raise PgaError("The service is down.", ErrorCode.ENDPOINT_ERROR)

    def start(self, context):
        with self.event_log.open("a") as file:
            file.write(f"start store={context.store.url} retry_failed={context.retry_failed}\n")
        return EchoService(self.event_log, context.secrets[SECRET_VARIABLE])


@dataclass
class EchoStage(Stage):
    """Summarizes a text as "TEXT! SECRET_LENGTH SERVICE_PID"."""

    name = "EchoStage"
    spec: EchoServiceSpec
    service: EchoService | None = None

    def get_resources(self):
        return StageResources(services=(self.spec,))

    def setup(self, context):
        self.service = context.services[self.spec.name]

    def process_batch(self, documents, cache):
        for document in documents:
            document.candidates.append(Candidate(self.service.echo(document.text, suffix="!")))


def make_pipeline(*stages, precision="fp32"):
    return Pipeline(
        kind="generate",
        recipe_version=1,
        stages=list(stages),
        models=ModelRegistry(precision),
        options={},
        sequences_per_document=1,
    )


def make_texts(count):
    return [f"text {index}" for index in range(count)]


def make_job(directory, texts, *stages, precision="fp32"):
    """Return a job that writes to `directory`/run. Each document's id is its index."""
    documents = [Document(str(index), text) for index, text in enumerate(texts)]
    corpus = MaterializedCorpus.from_documents("texts", documents, directory / "input.arrow")
    return Job(corpus, make_pipeline(*stages, precision=precision), str(directory / "run"))


def read_summaries(job):
    return pa.concat_tables(job.run.iter_tables())["summary"].to_pylist()
