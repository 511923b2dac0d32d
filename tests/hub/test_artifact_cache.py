import shutil
from pathlib import Path

import pytest

import pga
from pga.core.errors import ErrorCode, PgaError
from pga.hub import artifact_cache
from pga.hub.model_ref import ModelRef, ModelSource

REF = ModelRef("owner/model", "a" * 40, ModelSource.HUB)


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    """A copy of pga's source, which the cache takes for the installed package."""
    directory = tmp_path / "source"
    ignore = shutil.ignore_patterns("__pycache__", "*.safetensors")
    shutil.copytree(Path(pga.__file__).parent, directory, ignore=ignore)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(artifact_cache.resources, "files", lambda _: directory)
    monkeypatch.setattr(artifact_cache, "__file__", str(directory / "hub/artifact_cache.py"))
    # Without memoization, every call behaves like the first one of a new process.
    compute_fingerprint = artifact_cache._compute_build_fingerprint.__wrapped__
    monkeypatch.setattr(artifact_cache, "_compute_build_fingerprint", compute_fingerprint)
    return directory


def load_artifact(value_if_built):
    return artifact_cache.load_or_build_cached(REF, "artifact", lambda: value_if_built)


@pytest.mark.parametrize("module", ["engine/engine.py", "kernels/cpu/int8.py", "text/tokenizer.py"])
def test_source_edit_invalidates_artifact(package_copy, tmp_path, module):
    assert load_artifact("first") == "first"
    assert load_artifact("second") == "first"

    path = package_copy / module
    path.write_text(path.read_text() + "# An edit.\n")
    assert load_artifact("third") == "third"
    assert len(list(tmp_path.glob("pga/ready/*"))) == 1


def test_missing_source_is_an_error(package_copy):
    shutil.rmtree(package_copy)
    with pytest.raises(PgaError, match="source files") as error_info:
        load_artifact("first")
    assert error_info.value.code == ErrorCode.MISSING_DEPENDENCY
