"""The plan of `pga train`: convert a corpus to cached examples, and train one task on them."""

import math

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.config.settings import RunOptions
from pga.config.training_settings import TrainingSettings
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.core.progress import Reporter
from pga.execution.job import Job
from pga.execution.run_job import run_job
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.runs.training_output import TrainingOutput
from pga.training.example_pipeline import build_example_pipeline
from pga.training.launcher import WorkerRequest, Workload
from pga.training.run_training import TrainingPlan
from pga.training.spec import TrainingSpec
from pga.training.tasks.base import Task
from pga.training.tensorboard_logger import TENSORBOARD_DIRECTORY

_CACHE_SUBDIRECTORY = "cache/"


class CorpusTrainingPlan(TrainingPlan[JsonObject]):
    """Its result is the content of `training.json`."""

    output: TrainingOutput

    def __init__(
        self,
        *,
        task: Task,
        corpus: MaterializedCorpus,
        validation_corpus: MaterializedCorpus | None,
        output_url: str,
        settings: TrainingSettings,
    ) -> None:
        self.output = TrainingOutput(output_url)
        self._task = task
        self._settings = settings
        self._cache_job = self._build_cache_job(corpus)
        self._validation_cache_job = None
        if validation_corpus is not None:
            self._validation_cache_job = self._build_cache_job(validation_corpus)

    def _build_cache_job(self, corpus: MaterializedCorpus) -> Job:
        pipeline = build_example_pipeline(self._task, corpus, self._settings.segmenter)
        return Job(corpus, pipeline, output=None, default_subdirectory=_CACHE_SUBDIRECTORY)

    def get_config(self) -> JsonObject:
        hyperparameters = self._task.config.to_json()
        # Left out, so that a job that ran out of memory can resume with smaller micro-batches.
        del hyperparameters["slice_size"]
        validation_inputs = None
        if self._validation_cache_job:
            validation_inputs = _get_job_inputs(self._validation_cache_job)
        return {
            "kind": f"train {self._task.part}",
            "recipe_version": RECIPE_VERSIONS["training"],
            **hyperparameters,
            "seed": self._settings.seed,
            # An object, because `Run.check_compatible` lets a plain "auto" match any precision.
            "precision": {"asked": self._task.precision},
            **_get_job_inputs(self._cache_job),
            "validation": validation_inputs,
        }

    def is_finished(self) -> bool:
        return self.output.is_finished()

    def get_worker_request(self) -> WorkerRequest:
        config = self._task.config
        return WorkerRequest(
            worker_count=self._settings.worker_count,
            micro_batch_count=math.ceil(config.batch_size / config.micro_batch_size),
            max_gpus=self._settings.max_gpus,
            shared_urls=[self.output.url, self._cache_job.run.url],
        )

    def prepare_workload(self, reporter: Reporter) -> Workload:
        example_count = self._cache_examples(self._cache_job, reporter)
        validation_cache_url = None
        if self._validation_cache_job:
            self._cache_examples(self._validation_cache_job, reporter)
            validation_cache_url = self._validation_cache_job.run.url

        spec = TrainingSpec(
            task=self._task,
            cache_url=self._cache_job.run.url,
            example_count=example_count,
            validation_cache_url=validation_cache_url,
            output=self.output,
            memory_config=self._settings.build_memory_config(),
            seed=self._settings.seed,
        )
        if not spec.train_example_count:
            raise PgaError(
                "One example is too few to train and validate on. Add rows, or set `validation`.",
                ErrorCode.INVALID_INPUT,
            )
        reporter.notify(
            f"The examples are cached in {spec.cache_url} for later trainings, until you delete it"
        )
        reporter.notify(f"TensorBoard events go to {self.output.url}/{TENSORBOARD_DIRECTORY}")
        return Workload(
            iter_specs=lambda: [spec],
            step_count=spec.schedule.step_count,
            model_refs=self._task.models.get_required_refs(),
        )

    def _cache_examples(self, job: Job, reporter: Reporter) -> int:
        """Run or resume `job`, and return its number of examples."""
        with reporter.track_progress("Preparing", "documents") as on_progress:
            manifest = run_job(job, RunOptions(max_gpus=self._settings.max_gpus), on_progress)
        failures_url = f"{job.run.url}/failures.jsonl"
        if not manifest["rows"]:
            first_reason = job.run.read_failures()[0].reason
            raise PgaError(
                f"No row can be used ({first_reason}). All the reasons are in {failures_url}.",
                ErrorCode.INVALID_INPUT,
            )
        if manifest["failed"]:
            reporter.notify(f"Rows skipped, with reasons in {failures_url}: {manifest['failed']:,}")
        return manifest["rows"]

    def finish(self) -> JsonObject:
        return self.output.mark_finished()


def _get_job_inputs(job: Job) -> JsonObject:
    """Return the identities of the models and the corpus from which `job` builds examples."""
    job_config = job.get_config()
    return {"models": job_config["models"], "input": job_config["input"]}
