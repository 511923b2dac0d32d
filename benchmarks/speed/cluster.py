"""Times the whole job on a Ray cluster, for each number of workers."""

import math
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import NamedTuple

import psutil
import ray

from actors.cluster.connection import connect
from actors.cluster.resources import get_node_selector, get_requested_gpu_count
from actors.data.executor import RayExecutor
from benchmarks.speed.trials import divide_values
from pga.config.settings import GenerationSettings
from pga.core.json_types import JsonObject
from pga.execution.job import Job
from pga.readers.corpus import Corpus
from pga.recipes.generate import build_generate_pipeline

_POLL_INTERVAL_SECONDS = 5


class _Sample(NamedTuple):
    timestamp: float
    value: float


class _UtilizationProbe:
    def count_busy_devices(self, gpu: bool) -> float:
        """Return the summed utilization of this node's GPUs, or else of its cores."""
        if not gpu:
            return sum(psutil.cpu_percent(percpu=True)) / 100
        if not shutil.which("nvidia-smi"):
            return 0
        command = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
        return sum(map(float, subprocess.check_output(command).split())) / 100


@contextmanager
def _sample_utilization(gpu: bool) -> Iterator[list[_Sample]]:
    """Yield a list that fills with samples of the cluster's number of busy devices."""
    probe_class = ray.remote(_UtilizationProbe)
    probes = [
        probe_class.options(num_cpus=0, label_selector=get_node_selector(node["NodeID"])).remote()
        for node in ray.nodes()
        if node["Alive"]
    ]
    samples: list[_Sample] = []
    stop_event = threading.Event()

    def poll_probes() -> None:
        while not stop_event.wait(_POLL_INTERVAL_SECONDS):
            busy_counts = ray.get([probe.count_busy_devices.remote(gpu) for probe in probes])
            samples.append(_Sample(time.time(), sum(busy_counts)))

    thread = threading.Thread(target=poll_probes)
    thread.start()
    try:
        yield samples
    finally:
        stop_event.set()
        thread.join()


def time_job(
    input: str, article_count: int, max_workers: int, hourly_price: float, launch_time: float
) -> JsonObject:
    """`launch_time` is when this process was requested. The rate starts at the first progress."""
    progress_samples: list[_Sample] = []

    def record_first_progress(completed: float, total: int, status: str) -> None:
        if completed and not progress_samples:
            progress_samples.append(_Sample(time.time(), completed))

    executor = RayExecutor(max_workers=max_workers)
    with (
        tempfile.TemporaryDirectory() as output_directory,
        Corpus(input, limit=article_count).materialize() as corpus,
    ):
        job = Job(corpus, build_generate_pipeline(GenerationSettings()), output_directory)
        with connect():
            gpu = get_requested_gpu_count(None) > 0
            with _sample_utilization(gpu) as utilization_samples:
                executor.run(job, job.get_pending_shards(), record_first_progress)
                manifest = job.run.finish(corpus.document_count)
                end_time = time.time()

    [first_progress] = progress_samples
    document_count = manifest["documents"]
    rate = (document_count - first_progress.value) / (end_time - first_progress.timestamp)
    model_pools = [pool for pool in executor.last_pools if pool.runs_models]
    worker_count = math.ceil(sum(pool.actor_count * (pool.num_gpus or 1) for pool in model_pools))
    if worker_count < max_workers:
        print(f"The cluster and the input allow {worker_count} workers, not {max_workers}.")
    core_count = sum(pool.actor_count * pool.thread_count for pool in model_pools)
    device_count = worker_count if gpu else core_count
    busy_counts = [
        sample.value
        for sample in utilization_samples
        if sample.timestamp > first_progress.timestamp
    ]
    return {
        "workers": worker_count,
        "gpus" if gpu else "cores": device_count,
        "documents": document_count,
        "start_up_seconds": first_progress.timestamp - launch_time,
        "documents_per_second": rate,
        "utilization": fmean(busy_counts) / device_count if busy_counts else None,
        "cost_per_million": 1e6 / rate / 3600 * worker_count * hourly_price,
        "stage_seconds_per_document": divide_values(manifest["seconds"], document_count),
    }
