"""Pins what each recipe stores, since existing runs resume only if it is unchanged.

Default output names hash the config, so a None value differs from an absent key. The expected
values are those of the recipe versions in `VERSION_BY_KIND`.
"""

import json

import pytest

from pga.config.settings import DialogSettings, GenerationSettings
from pga.recipes.dialog import build_dialog_pipeline, build_model_pipeline
from pga.recipes.generate import build_generate_pipeline
from pga.recipes.prepare import build_prepare_pipeline
from pga.recipes.rerank import build_rerank_pipeline

VERSION_BY_KIND = {"generate": 2, "prepare": 1, "dialog": 1}

# The generation config of the tiny models.
PARAMS = {
    "beams": 2,
    "min_length": 6,
    "max_length": 14,
    "length_penalty": 2.0,
    "no_repeat_ngram": 3,
}
DIALOG_PARAMS = PARAMS | {"beams": 4, "min_length": 10, "max_length": 64}

CONSENSUS = {"seed": 0, "samples": 4, "reranking": "consensus", "faithfulness": "lexical"}
LIKELIHOOD = {"seed": 0, "samples": 0, "reranking": "likelihood", "faithfulness": "lexical"}
UNRANKED = {"seed": 0, "samples": 0, "reranking": None, "faithfulness": "lexical"}
OVERLAP = {"min_overlap": 0.0}
MASKED = {
    "method": "pga",
    "candidates": 4,
    **CONSENSUS,
    "recipe": "custom",
    "guidance": "masked",
    "plans": 5,
    "plan_beams": 2,
}
MARKED = MASKED | {"guidance": "marked", "plans": 4}
CHAT = {"method": "pga", "candidates": 4, **CONSENSUS, "max_length": 256}
# The digests of the default prompt template and of the sample data set.
LLM = {"model": "tiny", "prompt": "c4f4648986efe8", "exemplars": "3c4e2c3882ad51"}

SEGMENTER_ROLES = ["segmenter", "segmenter_backbone"]
PLANNER_ROLES = ["planner", "planner_backbone"]


@pytest.fixture
def make_settings(tiny_settings, bart, marked, verifier):
    """Return a function of changes to `tiny_settings`, in which a model can be a fixture's name."""
    paths = {"bart": bart, "marked": marked, "verifier": verifier}

    def make_settings(changes):
        resolved_changes = {key: paths.get(value, value) for key, value in changes.items()}
        return GenerationSettings(**tiny_settings | resolved_changes)

    return make_settings


def assert_config(pipeline, kind, expected_options, expected_roles):
    config = pipeline.get_config()
    assert list(config["models"]) == expected_roles
    expected_config = {
        "kind": kind,
        "recipe_version": VERSION_BY_KIND[kind],
        **expected_options,
        "precision": "fp32",
        "models": config["models"],
    }
    # As text, so that key order and number types count.
    assert json.dumps(config, indent=2) == json.dumps(expected_config, indent=2)


@pytest.mark.parametrize(
    ("changes", "expected_options"),
    [
        ({}, MASKED | PARAMS),
        ({"samples": 0}, MASKED | {"samples": 0} | PARAMS),
        (
            {"candidates": 16, "samples": None, "seed": 3, "beams": 3},
            MASKED
            | {"candidates": 16, "seed": 3, "samples": 32, "plans": 20, "plan_beams": 3}
            | PARAMS
            | {"beams": 3},
        ),
        (
            {"preset": "xsum"},
            MASKED
            | PARAMS
            | {"beams": 8, "min_length": 11, "max_length": 62, "length_penalty": 0.6},
        ),
        ({"abstractor": "marked"}, MARKED | PARAMS),
        ({"reranker": "bart"}, MASKED | {"reranking": "likelihood"} | PARAMS),
        (
            {"abstractor": "marked", "reranker": "bart", "samples": None},
            MARKED | LIKELIHOOD | {"recipe": "paper"} | PARAMS,
        ),
        ({"plan_nucleus": 0.5}, MASKED | {"plans": 4, "plan_nucleus": 0.5} | PARAMS),
        ({"plan_nucleus": 0.5, "abstractor": "marked"}, MARKED | {"plan_nucleus": 0.5} | PARAMS),
    ],
)
def test_plan_guided_config(make_settings, changes, expected_options):
    reranker_roles = ["reranker"] if "reranker" in changes else []
    expected_roles = ["abstractor", *reranker_roles, *PLANNER_ROLES, *SEGMENTER_ROLES]
    pipeline = build_generate_pipeline(make_settings(changes))
    assert_config(pipeline, "generate", expected_options | OVERLAP, expected_roles)


@pytest.mark.parametrize(
    ("changes", "expected_options"),
    [
        ({"method": "top-beam"}, {"candidates": 1, **UNRANKED}),
        ({"method": "top-beam", "reranker": "bart"}, {"candidates": 1, **LIKELIHOOD}),
        ({"method": "beam"}, {"candidates": 4, **CONSENSUS}),
        ({"method": "diverse-beam"}, {"candidates": 4, **CONSENSUS}),
        ({"method": "nucleus"}, {"candidates": 4, **CONSENSUS}),
    ],
)
def test_baseline_config(make_settings, changes, expected_options):
    reranker_roles = ["reranker"] if "reranker" in changes else []
    assert_config(
        build_generate_pipeline(make_settings(changes)),
        "generate",
        {"method": changes["method"], **expected_options, **PARAMS, **OVERLAP},
        ["abstractor", *reranker_roles, *SEGMENTER_ROLES],
    )


@pytest.mark.parametrize(
    ("changes", "expected_options", "later_roles"),
    [
        ({}, CHAT | {"sampling": PARAMS, "guidance": "marked"}, PLANNER_ROLES),
        (
            {"llm_layout": "plan-last", "max_length": 300, "samples": 0},
            CHAT | {"samples": 0, "max_length": 300, "guidance": "plan-last"},
            PLANNER_ROLES,
        ),
        (
            {"plan_nucleus": 0.6},
            CHAT | {"sampling": PARAMS, "guidance": "marked", "plan_nucleus": 0.6},
            PLANNER_ROLES,
        ),
        (
            {"reranker": "bart"},
            CHAT | {"reranking": "likelihood", "sampling": PARAMS, "guidance": "marked"},
            ["reranker", *PLANNER_ROLES],
        ),
        ({"method": "single"}, CHAT | {"method": "single", "candidates": 1, **UNRANKED}, []),
        ({"method": "temperature"}, CHAT | {"method": "temperature", "sampling": PARAMS}, []),
        ({"method": "nucleus"}, CHAT | {"method": "nucleus", "sampling": PARAMS}, []),
    ],
)
def test_chat_config(make_settings, changes, expected_options, later_roles):
    # Building a pipeline sends no request.
    chat_settings = {"abstractor": "llm:tiny", "llm_url": "http://127.0.0.1:9/v1"}
    pipeline = build_generate_pipeline(make_settings(chat_settings | changes))
    assert_config(
        pipeline,
        "generate",
        expected_options | {"llm": LLM} | OVERLAP,
        SEGMENTER_ROLES + later_roles,
    )


@pytest.mark.parametrize(
    ("changes", "expected_options", "earlier_roles"),
    [
        ({}, CONSENSUS | PARAMS, ["abstractor"]),
        ({"reranker": "bart"}, LIKELIHOOD, ["abstractor", "reranker"]),
        (
            {"verifier": "verifier"},
            CONSENSUS | {"faithfulness": "entailment"} | PARAMS,
            ["abstractor", "verifier"],
        ),
    ],
)
def test_rerank_config(make_settings, changes, expected_options, earlier_roles):
    assert_config(
        build_rerank_pipeline(make_settings(changes)),
        "generate",
        {"method": "rerank", **expected_options},
        earlier_roles + SEGMENTER_ROLES,
    )


def test_prepare_config(tiny_settings, bart, pegasus):
    segmenter = tiny_settings["segmenter"]
    pipeline = build_prepare_pipeline(segmenter, [], None, "fp32")
    assert_config(pipeline, "prepare", {"source_limit": None}, SEGMENTER_ROLES)

    pipeline = build_prepare_pipeline(segmenter, [bart, pegasus], 40, "fp32")
    expected_roles = [*SEGMENTER_ROLES, "model_1", "model_2"]
    assert_config(pipeline, "prepare", {"source_limit": 40}, expected_roles)


@pytest.mark.parametrize(
    ("settings", "expected_options"),
    [
        (DialogSettings(), {"customer": "lead", "agent": "long", "prefix": True}),
        (
            DialogSettings(agent_heuristic="lead", prefix=False),
            {"customer": "lead", "agent": "lead", "prefix": False},
        ),
    ],
)
def test_dialog_heuristics_config(settings, expected_options):
    pipeline = build_dialog_pipeline(settings)
    assert_config(pipeline, "dialog", {"method": "heuristics", **expected_options}, [])


@pytest.mark.parametrize(
    ("method", "method_options"),
    [("top-beam", {}), ("pga", {"candidates": 3, "samples": 32, "seed": 0})],
)
def test_dialog_models_config(bart, pegasus, method, method_options):
    settings = DialogSettings(method=method, candidates=3, precision="fp32")
    pipeline = build_model_pipeline({"customer": bart, "agent": pegasus}, settings)
    expected_options = {
        "method": method,
        **method_options,
        "customer": DIALOG_PARAMS,
        "agent": DIALOG_PARAMS | {"max_length": 48},
        "prefix": True,
    }
    assert_config(pipeline, "dialog", expected_options, ["customer", "agent"])


def test_whole_dialog_model_config(bart):
    settings = DialogSettings(method="top-beam", prefix=False, precision="fp32")
    expected_options = {"method": "top-beam", "abstractor": DIALOG_PARAMS, "prefix": False}
    pipeline = build_model_pipeline({None: bart}, settings)
    assert_config(pipeline, "dialog", expected_options, ["abstractor"])


@pytest.mark.parametrize(
    ("changes", "expected_costs"),
    [
        (
            {},
            {
                "Segmenter": 0.11,
                "Sampler": 0.42,
                "Planner": 0.02,
                "MaskedAbstractor": 0.43,
                "Selector": 0.005,
                "FaithfulnessScorer": 0.002,
                "ConsensusReranker": 0.005,
                "OverlapCheck": 0.0002,
            },
        ),
        (
            {"abstractor": "marked", "reranker": "bart", "samples": 0, "plan_nucleus": 0.5},
            {
                "Segmenter": 0.11,
                "Planner": 0.02,
                "PlanNucleus": 0.0002,
                "MarkedAbstractor": 3.0,
                "FaithfulnessScorer": 0.002,
                "LikelihoodReranker": 0.25,
                "OverlapCheck": 0.0002,
            },
        ),
        (
            {"method": "top-beam", "verifier": "verifier"},
            {
                "Segmenter": 0.11,
                "Baseline": 0.42,
                "FaithfulnessScorer": 0.002,
                "Verifier": 0.5,
                "OverlapCheck": 0.0002,
            },
        ),
    ],
)
def test_stage_names_and_costs(make_settings, changes, expected_costs):
    stages = build_generate_pipeline(make_settings(changes)).stages
    costs = [(stage.name, stage.get_resources().relative_cost) for stage in stages]
    assert costs == list(expected_costs.items())
