import shutil

import pytest

from pga.config.presets import DEFAULT_MODEL
from pga.config.settings import GenerationSettings
from pga.hub.resolver import pin_model_revisions, resolve_shipped_model
from pga.recipes.generate import build_generate_pipeline

PINNED_COMMIT = "37f520fa929c961707657b28798b30c003dd100b"
MAIN_COMMIT = "a" * 40
OTHER_COMMIT = "b" * 40
BACKBONE_ROLES = ("abstractor", "planner_backbone", "segmenter_backbone")


@pytest.fixture(autouse=True)
def hub_cache(bart, tmp_path, monkeypatch):
    """A hub cache of tiny models, in which the default model's main branch is not the pin."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--facebook--bart-large-cnn"
    for commit in (PINNED_COMMIT, MAIN_COMMIT, OTHER_COMMIT):
        shutil.copytree(bart, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(MAIN_COMMIT)


def build_config(**settings):
    return build_generate_pipeline(GenerationSettings(**settings)).get_config()


def get_commits(config):
    return [config["models"][role]["revision"] for role in BACKBONE_ROLES]


@pytest.mark.parametrize(
    ("kind", "digest"),
    [
        ("segmenter", "ce43f22f794703a7b2ab6b98493951cdc1ef2da0dd0e02675e3718bc7e97d2e5"),
        ("planner", "2061f23f9ae16262bfa94c5e600a829fa7d91896ab6f85bfd9ba73f5240de954"),
    ],
)
def test_shipped_head_has_the_digest_that_runs_store(kind, digest):
    assert resolve_shipped_model(kind).revision == digest


def test_default_recipe_shares_one_model_at_the_pinned_commit():
    pipeline = build_generate_pipeline(GenerationSettings())
    config = pipeline.get_config()
    assert config["recipe"] == "default"
    assert config["models"]["abstractor"] == {"name": DEFAULT_MODEL, "revision": PINNED_COMMIT}
    assert get_commits(config) == [PINNED_COMMIT] * 3
    assert len({model for stage in pipeline.stages for model in stage.get_resources().models}) == 1


@pytest.mark.parametrize(
    ("revision", "commit"), [("main", MAIN_COMMIT), (OTHER_COMMIT, OTHER_COMMIT)]
)
def test_requested_revision_applies_only_to_the_abstractor_and_resumes(revision, commit):
    abstractor = f"{DEFAULT_MODEL}@{revision}"
    config = build_config(abstractor=abstractor)
    assert get_commits(config) == [commit, PINNED_COMMIT, PINNED_COMMIT]
    assert config["recipe"] == "custom"
    with pin_model_revisions(config):
        assert build_config(abstractor=abstractor) == config


def test_existing_run_resumes_with_the_recorded_commit():
    stored_config = build_config()
    for role in BACKBONE_ROLES:
        stored_config["models"][role]["revision"] = OTHER_COMMIT
    with pin_model_revisions(stored_config):
        assert build_config() == stored_config
