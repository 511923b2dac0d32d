"""Starts training workers with Ray Train, and restarts them from the checkpoint if one dies."""

import logging
import tempfile
from collections import Counter
from contextlib import AbstractContextManager
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from actors.cluster import connection, resources
from actors.cluster.compat import translate_train_interrupt
from actors.cluster.errors import reraise_pga_errors
from actors.cluster.model_broadcast import ModelBroadcast
from actors.cluster.progress import start_progress_actor
from actors.cluster.shared_storage import check_output_is_shared
from pga.core.errors import ErrorCode, PgaError
from pga.core.progress import ProgressCallback
from pga.runs.training_output import TrainingOutput
from pga.training.checkpoints import CheckpointManager
from pga.training.deepspeed_engine import TRAINING_ALLOCATOR_ENVIRONMENT
from pga.training.launcher import TrainingLauncher, WorkerPlacement, WorkerRequest, Workload
from pga.training.trainer import train_all

logger = logging.getLogger(__name__)

_MAX_RETRIES_PER_CHECKPOINT = 2
# Ray rounds fractional CPUs, so workers that share cores request slightly less than all of them.
_SHARED_CPU_FRACTION = 0.99

# (output URL, checkpoint step), or None if no worker has reported a step yet.
_ResumePoint = tuple[str, int] | None


class RayTrainingLauncher(TrainingLauncher):
    def connect(self) -> AbstractContextManager[None]:
        return connection.connect()

    def resolve_placement(self, request: WorkerRequest) -> WorkerPlacement:
        """Give each worker one GPU or, without GPUs, an equal share of the largest node's cores."""
        gpu_count = resources.get_requested_gpu_count(request.max_gpus)
        worker_count = request.worker_count or max(1, min(gpu_count, request.micro_batch_count))
        for url in request.shared_urls:
            check_output_is_shared(url)
        if 0 < gpu_count < worker_count:
            raise PgaError(
                f"`workers` is {worker_count}, but there are only {gpu_count} GPUs. Lower it.",
                ErrorCode.INVALID_SETTING,
            )

        cpu_count = max(node.cpu_count for node in resources.get_nodes())
        cpus_per_worker: float
        if gpu_count:
            cpus_per_worker = 0
        elif worker_count <= cpu_count:
            cpus_per_worker = cpu_count // worker_count
        else:
            cpus_per_worker = _SHARED_CPU_FRACTION * cpu_count / worker_count
        placement = WorkerPlacement(
            worker_count=worker_count, use_gpu=gpu_count > 0, cpus_per_worker=cpus_per_worker
        )
        logger.info("Training on %s", placement)
        return placement

    def launch(
        self, workload: Workload, placement: WorkerPlacement, on_progress: ProgressCallback
    ) -> None:
        broadcast = ModelBroadcast.from_refs(workload.model_refs)
        failure_counts = Counter[_ResumePoint]()
        with start_progress_actor(on_progress, 0, workload.step_count) as progress_actor:
            # Ray Train's built-in retries would also repeat a `PgaError`, which needs a user's fix.
            while True:
                try:
                    _run_worker_group(workload, placement, broadcast, progress_actor)
                    break
                except ray.train.WorkerGroupError as error:
                    resume_point = _get_resume_point(progress_actor)
                    failure_counts[resume_point] += 1
                    if failure_counts[resume_point] > _MAX_RETRIES_PER_CHECKPOINT:
                        raise
                    logger.warning("Restarting the training workers after an error: %s", error)
        on_progress(workload.step_count, workload.step_count, "")


def _get_resume_point(progress_actor: Any) -> _ResumePoint:
    output_url = ray.get(progress_actor.get_last_key.remote())
    if not output_url:
        return None
    return output_url, CheckpointManager(TrainingOutput(output_url)).get_latest_step()


def _build_scaling_config(placement: WorkerPlacement) -> ray.train.ScalingConfig:
    resources_per_worker = {"CPU": placement.cpus_per_worker}
    if placement.use_gpu:
        resources_per_worker["GPU"] = 1
    return ray.train.ScalingConfig(
        num_workers=placement.worker_count,
        use_gpu=placement.use_gpu,
        resources_per_worker=resources_per_worker,
    )


def _build_worker_environment(placement: WorkerPlacement) -> dict[str, str]:
    if placement.use_gpu:
        return {}
    thread_count = max(1, int(placement.cpus_per_worker))
    return {
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": str(thread_count),
        **TRAINING_ALLOCATOR_ENVIRONMENT,
    }


def _run_worker_group(
    workload: Workload, placement: WorkerPlacement, broadcast: ModelBroadcast, progress_actor: Any
) -> None:
    def train_loop_per_worker() -> None:
        broadcast.materialize()
        try:
            train_all(workload.iter_specs(), get_device(), progress_actor.report_progress.remote)
        except torch.OutOfMemoryError as error:
            raise PgaError(
                "A GPU ran out of memory. Run again with a lower `slice_size`, a higher "
                "`zero_stage` or `activation_checkpointing`.",
                ErrorCode.OUT_OF_MEMORY,
            ) from error

    with (
        reraise_pga_errors(),
        translate_train_interrupt(),
        tempfile.TemporaryDirectory() as temp_directory,
    ):
        TorchTrainer(
            train_loop_per_worker,
            torch_config=TorchConfig(backend="nccl" if placement.use_gpu else "gloo"),
            scaling_config=_build_scaling_config(placement),
            run_config=ray.train.RunConfig(
                storage_path=temp_directory,
                worker_runtime_env={"env_vars": _build_worker_environment(placement)},
            ),
        ).fit()
