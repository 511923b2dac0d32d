import os
import socket
import uuid

import pytest
import torch
from hypothesis import settings

from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests start their own clusters, and never use the machine's cluster or AWS account.
S3_URL = os.environ.get("PGA_TEST_S3_URL")
for name in [name for name in os.environ if name.startswith(("AWS_", "PGA_", "RAY_ADDRESS"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
)
if "PYTEST_XDIST_WORKER" in os.environ:
    # OpenMP threads that busy-wait on every core would stall the other test process.
    torch.set_num_threads(1)
    os.environ["OMP_WAIT_POLICY"] = "passive"
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    return tiny.save_summarizer(tmp_path_factory.mktemp("bart"))


@pytest.fixture(scope="session")
def pegasus(tmp_path_factory):
    return tiny.save_summarizer(tmp_path_factory.mktemp("pegasus"), "pegasus", max_positions=48)


@pytest.fixture(scope="session")
def marked(tmp_path_factory):
    return tiny.save_summarizer(tmp_path_factory.mktemp("marked"), marked=True, seed=1)


@pytest.fixture(scope="session")
def verifier(tmp_path_factory):
    return tiny.save_classifier(tmp_path_factory.mktemp("verifier"))


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory, bart):
    """Settings for tiny models. They decode freely, since their `max_length` fits no sentence."""
    heads = tiny.save_heads(tmp_path_factory.mktemp("heads"), bart)
    return {
        **heads,
        "abstractor": bart,
        "precision": "fp32",
        "candidates": 4,
        "grounding": "off",
        "samples": 4,
        "min_overlap": 0,  # A random model's output is unrelated to its input.
    }


@pytest.fixture(scope="session")
def find_free_port():
    def find_port():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find_port


@pytest.fixture(scope="session")
def s3(find_free_port):
    """A client of the server at PGA_TEST_S3_URL, or else of moto's."""
    import boto3
    from moto.server import ThreadedMotoServer

    url = S3_URL
    server = None
    if not url:
        port = find_free_port()
        url = f"http://127.0.0.1:{port}"
        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
    os.environ["AWS_ENDPOINT_URL"] = url
    client = boto3.Session().client("s3")
    client.bucket = f"pga-{uuid.uuid4().hex}"
    client.create_bucket(Bucket=client.bucket)
    yield client
    if server:
        server.stop()


@pytest.fixture
def s3_url(s3):
    return f"s3://{s3.bucket}/{uuid.uuid4().hex}"
