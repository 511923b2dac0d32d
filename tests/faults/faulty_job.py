"""A job whose stage fails as each document's text requests.

Usage: `python -m tests.faults.faulty_job INPUT OUTPUT [retry]`. With `retry`, the stage is fixed
and the failed documents run again.
"""

import os
import sys

from pga.config.settings import RunOptions
from pga.core.document import Candidate
from pga.execution.job import Job
from pga.execution.run_job import run_job
from pga.models.registry import ModelRegistry
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.stage import Stage
from pga.readers.corpus import Corpus


class FaultyStage(Stage):
    """On "die" it exits, on "raise" it raises, and after "break" it raises on every text."""

    name = "FaultyStage"

    def __init__(self, is_fixed):
        self.is_fixed = is_fixed
        self.is_broken = False

    def process_batch(self, documents, cache):
        for document in documents:
            document.candidates.append(Candidate("fixed" if self.is_fixed else "first"))
            if document.text == "die" and not self.is_fixed:
                os._exit(1)
            if document.text == "break":
                self.is_broken = True
            if self.is_broken or (document.text == "raise" and not self.is_fixed):
                raise ValueError("it cannot be read")


def run_faulty_job(input_path, output, retry_failed):
    pipeline = Pipeline(
        kind="generate",
        recipe_version=1,
        stages=[FaultyStage(is_fixed=retry_failed)],
        models=ModelRegistry("fp32"),
        options={},
    )
    with Corpus(input_path).materialize() as corpus:
        run_job(Job(corpus, pipeline, output), RunOptions(max_gpus=0, retry_failed=retry_failed))


if __name__ == "__main__":
    run_faulty_job(sys.argv[1], sys.argv[2], retry_failed="retry" in sys.argv[3:])
