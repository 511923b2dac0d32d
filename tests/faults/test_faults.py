"""Whichever process dies, the run gets the same ids and candidates as an uninterrupted one."""

import random
import signal
import time
from pathlib import Path

import pytest

from pga.runs.run import Run
from pga.runs.status import get_run_status
from tests import tiny, trainings
from tests.faults.conftest import wait_until
from tests.jobs.test_generate import get_candidates, read_rows, summarize_in_process

pytestmark = pytest.mark.faults

TEXTS = {f"doc-{index}": tiny.make_article(index, sentence_count=3) for index in range(416)}


class GenerateJob:
    """Starts drivers of one `pga generate` job, and checks their common run."""

    def __init__(self, cluster, options, expected_candidates):
        self.cluster = cluster
        self.options = options
        self.expected_candidates = expected_candidates
        self.run = Run(options["output"])

    def start_driver(self, environment=None, **overrides):
        options = self.options | overrides
        return self.cluster.start_driver("jobs/generate.py", environment=environment, **options)

    def wait_for_shards(self, driver, shard_count):
        """Wait until `shard_count` shards are written, and assert that the job is still running."""
        wait_until(
            lambda: (
                len(self.run.store.list_names("receipts")) >= shard_count or driver.process.poll()
            )
        )
        assert driver.process.poll() is None, driver.read_output()
        assert not self.run.read_manifest(), driver.read_output()

    def assert_completes(self, *drivers):
        for driver in drivers:
            driver.assert_exit_code(0)
        assert get_candidates(read_rows(self.run.url)) == self.expected_candidates
        status = get_run_status(self.run, verify=True)
        assert (status.is_finished, status.failed_count, status.corrupt_files) == (True, 0, [])


@pytest.fixture(scope="module")
def settings(tiny_settings):
    return tiny_settings | {"max_length": 16}


@pytest.fixture(scope="module")
def expected_candidates(settings):
    return summarize_in_process(settings, TEXTS)


@pytest.fixture
def job(cluster, settings, expected_candidates, s3_url, tmp_path):
    rows = [{"id": document_id, "text": text} for document_id, text in TEXTS.items()]
    input_path = tiny.write_jsonl(tmp_path / "input.jsonl", rows)
    options = settings | {"input": input_path, "output": s3_url}
    return GenerateJob(cluster, options, expected_candidates)


def test_job_survives_killed_actor_and_replaced_node(cluster, job):
    cluster.set_worker_count(2)
    driver = job.start_driver()
    job.wait_for_shards(driver, 1)
    actor_processes = cluster.workers[0].find_actor_processes()
    max(actor_processes, key=lambda process: process.cpu_times().user).kill()
    job.wait_for_shards(driver, 3)
    cluster.kill_last_worker()
    job.wait_for_shards(driver, 5)
    cluster.add_worker()
    job.assert_completes(driver)


def test_killed_driver_resumes_with_different_worker_count(cluster, job):
    rng = random.Random(0)
    previous_receipts = {}
    for worker_count, stop_signal in (1, signal.SIGKILL), (2, signal.SIGKILL), (1, signal.SIGTERM):
        cluster.set_worker_count(worker_count)
        driver = job.start_driver()
        job.wait_for_shards(driver, len(previous_receipts) + 1)
        time.sleep(rng.random())
        driver.process.send_signal(stop_signal)
        assert driver.process.wait(100) != 0
        wait_until(lambda: not cluster.has_actors())

        receipts = {receipt.shard_index: receipt for receipt in job.run.read_receipts()}
        assert previous_receipts.items() <= receipts.items()  # No shard was written again.
        previous_receipts = receipts
    job.assert_completes(job.start_driver())


def test_two_drivers_share_output_during_s3_outage(cluster, s3_proxy, job):
    cluster.set_worker_count(2)
    drivers = [job.start_driver(), job.start_driver()]
    job.wait_for_shards(drivers[0], 1)
    s3_proxy.is_down = True
    time.sleep(30)
    s3_proxy.is_down = False
    job.assert_completes(*drivers)


def test_bad_documents_fail_individually_and_can_be_retried(cluster, s3_url, tmp_path):
    cluster.set_worker_count(1)
    texts = ["fine", "die", "fine", "", *["raise"] * 9, "fine"]
    input_path = tiny.write_jsonl(tmp_path / "input.jsonl", [{"text": text} for text in texts])

    def run_faulty_job(*arguments):
        """Return the candidates' texts and the failures' reasons, each by document id."""
        driver = cluster.start_driver(
            "-m", "tests.faults.faulty_job", input_path, s3_url, *arguments
        )
        driver.assert_exit_code(0)
        candidates = {
            row["id"]: [candidate["text"] for candidate in row["candidates"]]
            for row in read_rows(s3_url)
        }
        return candidates, {failure.id: failure.reason for failure in Run(s3_url).read_failures()}

    first_candidates, failures = run_faulty_job()
    assert list(first_candidates.values()) == [["first"]] * 3
    assert failures["row-5"] == "ValueError: it cannot be read"
    assert "worker process exited twice" in failures["row-2"]

    candidates, failures = run_faulty_job("retry")
    assert candidates == {
        document_id: first_candidates.get(document_id, ["fixed"]) for document_id in candidates
    }
    assert list(candidates) == [f"row-{number}" for number in range(1, 15) if number != 4]
    assert list(failures) == ["row-4"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("break", "consecutive document failures"), ("die", "exited before completing a batch")],
)
def test_job_wide_error_aborts_without_failing_documents(cluster, s3_url, tmp_path, text, message):
    cluster.set_worker_count(1)
    input_path = tiny.write_jsonl(tmp_path / "input.jsonl", [{"text": text}] * 1000)
    driver = cluster.start_driver("-m", "tests.faults.faulty_job", input_path, s3_url)
    driver.assert_exit_code(1)
    assert message in driver.read_output()
    assert Run(s3_url).read_receipts() == []


def test_trainer_on_worker_node_receives_local_model(cluster, pegasus, s3_url, tmp_path):
    cluster.set_worker_count(1)
    driver = cluster.start_driver(
        "jobs/train.py",
        "summarizer",
        environment={"PGA_OUTPUT": s3_url},
        input=tiny.write_jsonl(tmp_path / "input.jsonl", trainings.make_rows(8)),
        model=pegasus,
        steps=1,
        output=f"{s3_url}/model",
    )
    driver.assert_exit_code(0)
    cache_directory = cluster.workers[0].cache_directory
    assert any(cache_directory.glob(f"pga/*/{Path(pegasus).name}/config.json"))


# This test must be last, because it leaves a node with a GPU in the cluster.
def test_job_waits_for_gpu_worker_and_broadcasts_models(cluster, job, tmp_path):
    environment = {"PGA_GPUS": "4"}
    rejected_driver = job.start_driver(environment, output=tmp_path / "run")
    rejected_driver.assert_exit_code(1, timeout_seconds=200)
    assert "may get several nodes" in rejected_driver.read_output()

    cluster.set_worker_count(0)
    driver = job.start_driver(environment)
    wait_until(lambda: "waiting for a worker with a GPU" in driver.read_output())
    cluster.add_worker()  # The job must not fall back to this node's CPU.
    time.sleep(5)
    assert not cluster.workers[0].find_actor_processes()
    assert not job.run.read_settings()

    cluster.add_worker(gpu_count=1)
    job.assert_completes(driver)
    assert any(cluster.workers[1].cache_directory.glob("pga/*/*/config.json"))
