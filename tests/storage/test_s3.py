"""The S3 store against moto, with errors injected through botocore's event hooks."""

import io
import pickle
import random
import time

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError
from botocore.response import StreamingBody

from pga.core.errors import ErrorCode, PgaError
from pga.storage import s3 as s3_module
from pga.storage.s3 import S3Store

RANGE_BYTES = 1000
CONTENT = random.Random(0).randbytes(3 * RANGE_BYTES + 17)
# More attempts than botocore, s3transfer or smart_open would make by themselves.
OUTAGE_ATTEMPTS = 20


@pytest.fixture
def store(s3_url, monkeypatch):
    monkeypatch.setattr(s3_module, "_RANGE_BYTES", RANGE_BYTES)
    return S3Store(s3_url)


@pytest.fixture
def backoffs(monkeypatch):
    """The durations passed to `time.sleep`, which advances the clock without blocking."""
    durations = []
    real_monotonic = time.monotonic
    monkeypatch.setattr(time, "sleep", durations.append)
    monkeypatch.setattr(time, "monotonic", lambda: real_monotonic() + sum(durations))
    return durations


def make_client_error(code, status):
    response = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(response, "Operation")


def make_outage(attempt_count=OUTAGE_ATTEMPTS):
    errors = [EndpointConnectionError(endpoint_url="endpoint"), make_client_error("SlowDown", 503)]
    return [errors[index % 2] for index in range(attempt_count)]


def inject_errors(store, operation, errors):
    """Make each call of `operation` pop and raise one of `errors`, while any are left."""

    def raise_next_error(**_):
        if errors:
            raise errors.pop()

    store._client.meta.events.register(f"before-call.s3.{operation}", raise_next_error)


def test_read_retries_transient_errors_but_not_access_denied(store, backoffs):
    store.write("a", b"1")
    errors = make_outage(8)
    inject_errors(store, "GetObject", errors)
    assert store.read("a") == b"1"
    assert len(backoffs) == 8
    assert backoffs[0] < 1
    assert 5 <= backoffs[-1] <= 10

    errors.append(make_client_error("AccessDenied", 403))
    with pytest.raises(PgaError, match="AccessDenied") as error_info:
        store.read("a")
    assert error_info.value.code == ErrorCode.STORAGE_ERROR
    assert len(backoffs) == 8


@pytest.mark.parametrize(("has_responded", "timeout_seconds"), [(False, 3), (True, 600)])
def test_retry_timeout_is_short_until_endpoint_responds(
    store, backoffs, has_responded, timeout_seconds
):
    if has_responded:
        assert store.read("missing") is None
    # A worker receives a pickled store, which must keep the longer timeout.
    store = pickle.loads(pickle.dumps(store))
    inject_errors(store, "GetObject", make_outage(1000))
    start_time = time.monotonic()
    with pytest.raises(PgaError, match="AWS_ENDPOINT_URL"):
        store.read("a")
    assert time.monotonic() - start_time > timeout_seconds
    assert sum(backoffs[:-1]) <= timeout_seconds


def test_listing_resumes_after_outage_between_pages(store, backoffs):
    for name in "abcde":
        store.write(name, b"")
    store._client.meta.events.register(
        "provide-client-params.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=2)
    )
    names = store.walk()
    first_name = next(names)
    inject_errors(store, "ListObjectsV2", make_outage())
    assert [first_name, *names] == list("abcde")
    assert len(backoffs) == OUTAGE_ATTEMPTS


def test_stream_resumes_after_outage_between_ranges(store, backoffs):
    store.write("a", CONTENT)
    with store.open("a") as stream:
        first_bytes = stream.read(10)
        inject_errors(store, "GetObject", make_outage())
        assert first_bytes + stream.read() == CONTENT
    assert len(backoffs) == OUTAGE_ATTEMPTS


def test_stream_retries_truncated_response_body(store, backoffs):
    def truncate_body(parsed, **_):
        if len(backoffs) < OUTAGE_ATTEMPTS:
            content = parsed["Body"].read()
            parsed["Body"] = StreamingBody(io.BytesIO(content[:5]), len(content))

    store.write("a", CONTENT)
    store._client.meta.events.register("after-call.s3.GetObject", truncate_body)
    with store.open("a") as stream:
        assert stream.read() == CONTENT
    assert len(backoffs) == OUTAGE_ATTEMPTS


def test_stream_rejects_object_replaced_during_read(store):
    store.write("a", CONTENT)
    with store.open("a") as stream:
        stream.read(10)
        store.write("a", CONTENT[::-1])
        with pytest.raises(PgaError, match="PreconditionFailed"):
            stream.read()


@pytest.mark.parametrize("byte_count", [0, 1, RANGE_BYTES, len(CONTENT)])
def test_stream_seeks_like_in_memory_file(store, byte_count):
    store.write("a", CONTENT[:byte_count])
    expected_stream = io.BytesIO(CONTENT[:byte_count])
    rng = random.Random(0)
    with store.open("a") as stream:
        for _ in range(12):
            whence = rng.choice([io.SEEK_SET, io.SEEK_CUR, io.SEEK_END])
            origin = (0, expected_stream.tell(), byte_count)[whence]
            offset = rng.randint(0, byte_count) - origin
            assert stream.seek(offset, whence) == expected_stream.seek(offset, whence)
            read_size = rng.choice([-1, 1, RANGE_BYTES + 1])
            assert stream.read(read_size) == expected_stream.read(read_size)


# The second setting, which some S3-compatible servers need, changes how boto3 downloads.
@pytest.mark.parametrize("checksum_validation", ["when_supported", "when_required"])
def test_download_resumes_after_outage(store, backoffs, tmp_path, monkeypatch, checksum_validation):
    monkeypatch.setenv("AWS_RESPONSE_CHECKSUM_VALIDATION", checksum_validation)
    store.write("a", CONTENT)
    store.write("nested/empty", b"")
    inject_errors(store, "GetObject", make_outage())
    directory = store.download(tmp_path)
    assert (directory / "a").read_bytes() == CONTENT
    assert (directory / "nested/empty").read_bytes() == b""
    assert len(backoffs) == OUTAGE_ATTEMPTS


def test_download_rejects_object_replaced_between_parts(store, s3_url, tmp_path):
    def replace_object(**_):
        writer.write("a", b"1" * multipart_bytes)

    multipart_bytes = 8 * 2**20 + 1
    writer = S3Store(s3_url)
    writer.write("a", b"0" * multipart_bytes)
    store._client.meta.events.register("after-call.s3.HeadObject", replace_object)
    with pytest.raises(PgaError, match="PreconditionFailed"):
        store.download(tmp_path)


def test_compare_and_swap_rejects_write_after_concurrent_change(store, s3_url):
    store.write("a", b"1")
    store._client.meta.events.register(
        "before-call.s3.PutObject", lambda **_: S3Store(s3_url).write("a", b"concurrent")
    )
    assert not store.compare_and_swap("a", b"1", b"2")
    assert store.read("a") == b"concurrent"


def test_compare_and_swap_works_without_conditional_writes(store):
    for content, is_written in (b"1", True), (b"2", False):
        inject_errors(store, "PutObject", [make_client_error("NotImplemented", 501)])
        assert store.compare_and_swap("a", None, content) == is_written
    assert store.read("a") == b"1"
