import pytest

from pga.core.errors import ErrorCode, PgaError
from pga.hub.download import download_with_retries


@pytest.fixture
def backoffs(tmp_path, monkeypatch):
    """The durations passed to `time.sleep`. The hub's cache is empty."""
    durations = []
    monkeypatch.setattr("time.sleep", durations.append)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return durations


def test_download_succeeds_after_transient_errors(backoffs, tmp_path, monkeypatch):
    def download_snapshot(*_, **__):
        if len(backoffs) < 2:
            raise ConnectionError
        return str(tmp_path)

    (tmp_path / "model.safetensors").touch()
    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    assert download_with_retries("owner/model", "a" * 40) == tmp_path
    assert backoffs == [5, 15]


def test_download_fails_after_last_backoff(backoffs, monkeypatch):
    def download_snapshot(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    with pytest.raises(PgaError, match="ConnectionError") as error_info:
        download_with_retries("owner/model", "a" * 40)
    assert error_info.value.code == ErrorCode.HUB_ERROR
    assert backoffs == [5, 15, 40, 120]
