from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
import torch

from pga import ErrorCode, PgaError
from pga.core.document import Document
from pga.models.registry import ModelRegistry
from pga.pipeline.in_process_runner import InProcessRunner
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.run_stages import run_stages
from pga.pipeline.service import ServiceSpec
from pga.pipeline.stage import Stage, StageResources


@dataclass
class FunctionStage(Stage):
    name = "Function"

    function: object = None
    config: dict = field(default_factory=dict)
    resources: StageResources = field(default_factory=StageResources)
    services: dict = field(default_factory=dict)

    def get_config(self):
        return self.config

    def get_resources(self):
        return self.resources

    def setup(self, context):
        self.services = context.services

    def process_batch(self, documents, cache):
        self.function(documents, cache)


def make_pipeline(*stages, **options):
    return Pipeline(
        kind="generate",
        recipe_version=3,
        stages=list(stages),
        models=ModelRegistry("fp32"),
        options=options,
    )


def make_documents(count):
    return [Document(str(index), "text") for index in range(count)]


def test_stage_configs_override_options_in_the_pipeline_config():
    pipeline = make_pipeline(FunctionStage(config={"samples": 32}), samples=0, seed=1)
    assert pipeline.get_config() == {
        "kind": "generate",
        "recipe_version": 3,
        "samples": 32,
        "seed": 1,
        "precision": "fp32",
        "models": {},
    }


def test_stages_may_not_disagree_on_a_config_key():
    pipeline = make_pipeline(FunctionStage(config={"beams": 2}), FunctionStage(config={"beams": 4}))
    with pytest.raises(ValueError, match="'beams'"):
        pipeline.get_config()


def test_the_cache_is_shared_by_the_stages_of_a_batch_and_evicted_after_it():
    documents = make_documents(2)
    cached_values = []

    def write(batch, cache):
        cache.put(batch[0], "key", batch[0].id)

    def read(batch, cache):
        cached_values.append([cache.get(document, "key") for document in documents])

    run_stages([FunctionStage(write), FunctionStage(read)], documents, batch_size=1)
    assert cached_values == [["0", None], [None, "1"]]


def test_a_batch_that_runs_out_of_memory_continues_in_halves_from_the_same_stage():
    calls = []

    def process_small_batches(batch, cache):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        calls.append(("second", len(batch)))

    resources = StageResources(models=(SimpleNamespace(reduce_memory_usage=lambda: True),))
    stages = [
        FunctionStage(lambda batch, cache: calls.append(("first", len(batch)))),
        FunctionStage(process_small_batches, resources=resources),
    ]
    run_stages(stages, make_documents(4), batch_size=4)
    assert calls == [("first", 4), ("second", 2), ("second", 2)]


class SecretHolderSpec(ServiceSpec):
    name = "holder"
    secret_variables = ("TEST_SECRET",)

    def start(self, context):
        return SimpleNamespace(secret=context.secrets["TEST_SECRET"])


def test_a_service_lasts_across_calls_and_restarts_after_an_error(monkeypatch):
    def stop_on_request(batch, cache):
        if batch[0].text == "stop":
            raise PgaError("stopped", ErrorCode.ENDPOINT_ERROR)

    stage = FunctionStage(stop_on_request, resources=StageResources(services=(SecretHolderSpec(),)))
    runner = InProcessRunner(make_pipeline(stage))
    for secret in ("first", "second"):
        monkeypatch.setenv("TEST_SECRET", secret)
        runner.run(make_documents(1))
        assert stage.services["holder"].secret == "first"
    with pytest.raises(PgaError):
        runner.run([Document("0", "stop")])
    runner.run(make_documents(1))
    assert stage.services["holder"].secret == "second"
