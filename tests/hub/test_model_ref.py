import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import safetensors.torch
from typer.testing import CliRunner

from jobs.cli import app
from pga import Summarizer
from pga.core.errors import ErrorCode, PgaError
from pga.engine.layers.linear import get_int8_linear_class
from pga.hub.model_ref import SHIPPED_DIRECTORY, ModelSource
from pga.hub.resolver import pin_model_revisions, resolve_model
from pga.kernels.cpu.onednn import OneDnnLinear
from pga.kernels.device import cpu_supports
from pga.models.planner_head import PlannerHead
from pga.models.registry import ModelRegistry
from pga.models.segmenter_head import SegmenterHead
from pga.models.seq2seq import Seq2SeqModel
from pga.runs.run import Run
from pga.storage.factory import open_store
from tests import tiny
from tests.jobs.conftest import to_flags

HUB_NAME = "owner/model"
FIRST_COMMIT = "a" * 40
SECOND_COMMIT = "b" * 40


@pytest.fixture
def main_branch_file(bart, marked, tmp_path, monkeypatch):
    """Put two commits of `HUB_NAME` in a hub cache, and return the file that selects the latest."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    repository = tmp_path / "hub/models--owner--model"
    shutil.copytree(bart, repository / "snapshots" / FIRST_COMMIT)
    shutil.copytree(marked, repository / "snapshots" / SECOND_COMMIT)
    path = repository / "refs/main"
    path.parent.mkdir()
    path.write_text(SECOND_COMMIT)
    return path


def test_local_model_is_identified_by_content(bart, marked, tmp_path):
    moved_directory = shutil.copytree(bart, tmp_path / "moved")
    assert resolve_model(str(moved_directory)) == resolve_model(bart)
    assert resolve_model(marked) != resolve_model(bart)


def test_s3_model_is_downloaded(bart, s3_url, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(PgaError, match="nothing at s3://") as error_info:
        resolve_model(s3_url)
    assert error_info.value.code == ErrorCode.NOT_FOUND

    for path in Path(bart).iterdir():
        open_store(s3_url).write(path.name, path.read_bytes())
    local_path = resolve_model(s3_url).get_local_path()
    assert resolve_model(str(local_path)) == resolve_model(bart)


@pytest.mark.parametrize("head_class", [SegmenterHead, PlannerHead])
def test_shipped_weights_match_head_architecture(head_class):
    directory = SHIPPED_DIRECTORY / head_class.kind
    config = json.loads((directory / "config.json").read_text())
    tensors = safetensors.torch.load_file(directory / "model.safetensors")
    head_class.from_config(config).load_weights(tensors)
    assert config["backbone"] == "facebook/bart-large-cnn"


def test_shipped_weights_are_small():
    total_bytes = sum(path.stat().st_size for path in SHIPPED_DIRECTORY.rglob("*.safetensors"))
    assert 0 < total_bytes <= 15e6


@pytest.mark.usefixtures("main_branch_file")
def test_hub_revision_precedence():
    def resolve_commit(name=HUB_NAME, **options):
        return resolve_model(name, **options).revision

    assert resolve_commit() == SECOND_COMMIT
    assert resolve_commit(default_revision=FIRST_COMMIT) == FIRST_COMMIT
    assert resolve_commit(f"{HUB_NAME}@main", default_revision=FIRST_COMMIT) == SECOND_COMMIT

    stored_models = {
        "abstractor": {"name": HUB_NAME, "revision": FIRST_COMMIT},
        "planner_backbone": {"name": HUB_NAME, "revision": SECOND_COMMIT},
    }
    with pin_model_revisions({"models": stored_models}):
        assert resolve_commit(f"{HUB_NAME}@main", default_revision=SECOND_COMMIT) == FIRST_COMMIT
        assert resolve_commit(role="planner_backbone") == SECOND_COMMIT
        assert resolve_commit(f"{HUB_NAME}@{SECOND_COMMIT}", role="abstractor") == SECOND_COMMIT


def test_existing_run_keeps_model_commit(main_branch_file, tiny_settings, tmp_path):
    def generate_and_get_commit(output):
        options = tiny_settings | {"abstractor": HUB_NAME, "dataset": "sample", "output": output}
        result = CliRunner().invoke(app, ["generate", *to_flags(options)])
        assert result.exit_code == 0, result.output
        return Run(output).read_settings()["models"]["abstractor"]["revision"]

    main_branch_file.write_text(FIRST_COMMIT)
    assert generate_and_get_commit(tmp_path / "run") == FIRST_COMMIT
    main_branch_file.write_text(SECOND_COMMIT)
    assert generate_and_get_commit(tmp_path / "run") == FIRST_COMMIT
    assert generate_and_get_commit(tmp_path / "new") == SECOND_COMMIT


@pytest.mark.usefixtures("main_branch_file")
def test_head_requires_backbone_revision_from_training(bart, marked, tmp_path):
    def load_backbone_ref():
        return ModelRegistry("fp32").get_head(PlannerHead, str(tmp_path)).backbone.ref

    head = PlannerHead(64, hidden_size=16, intermediate_size=32)
    head.save(head.state_dict(), resolve_model(f"{HUB_NAME}@{FIRST_COMMIT}"), tmp_path)
    assert load_backbone_ref().revision == FIRST_COMMIT
    assert resolve_model(HUB_NAME).revision == SECOND_COMMIT

    local_backbone = shutil.copytree(bart, tmp_path / "backbone")
    head.save(head.state_dict(), resolve_model(local_backbone), tmp_path)
    assert load_backbone_ref() == resolve_model(bart)

    shutil.copytree(marked, local_backbone, dirs_exist_ok=True)
    with pytest.raises(PgaError, match="has changed since the planner was trained"):
        load_backbone_ref()


@pytest.mark.skipif(
    not cpu_supports("avx2") or get_int8_linear_class() is OneDnnLinear,
    reason="only the weights of pga's int8 kernels can be cached",
)
@pytest.mark.usefixtures("main_branch_file")
def test_hub_model_is_quantized_once_with_identical_output(tiny_settings, tmp_path, monkeypatch):
    load_counts = Counter()
    load_hf_model = Seq2SeqModel.load_hf_model

    def load_and_count(model):
        load_counts[model.ref.source] += 1
        return load_hf_model(model)

    def generate_candidates():
        overrides = {"abstractor": f"{HUB_NAME}@{FIRST_COMMIT}", "precision": "int8"}
        summarizer = Summarizer(**tiny_settings | overrides)
        return summarizer.summarize(tiny.make_article(0))[0].candidates

    monkeypatch.setattr(Seq2SeqModel, "load_hf_model", load_and_count)
    assert generate_candidates() == generate_candidates()
    assert load_counts[ModelSource.HUB] == 1
    assert load_counts[ModelSource.LOCAL] == 2

    # A corrupt artifact is rebuilt.
    [artifact_path] = tmp_path.glob("pga/ready/*-int8-*")
    artifact_path.write_bytes(artifact_path.read_bytes()[:1000])
    assert generate_candidates() == generate_candidates()
    assert load_counts[ModelSource.HUB] == 2

    # A directory that other users can write is not trusted.
    artifact_path.parent.chmod(0o777)
    assert generate_candidates()
    assert load_counts[ModelSource.HUB] == 3
