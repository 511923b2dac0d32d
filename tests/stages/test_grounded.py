import pickle
import re

import pytest
import torch
import transformers

from pga import ErrorCode, PgaError, Summarizer
from pga.config.settings import GenerationSettings
from pga.core.document import Document, Edu, Plan
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.recipes.generate import build_generate_pipeline
from pga.stages.grounded.abstractor import GroundedAbstractor
from pga.stages.grounded.compressor import SentenceCompressor, get_sentences
from pga.text.grounding.compressions import CompressibleSentence
from pga.text.oracle import MAX_PLAN_EDUS
from pga.text.sentences import split_sentences
from tests import tiny


@pytest.fixture
def settings(tiny_settings):
    return tiny_settings | {"grounding": "auto", "max_length": 50}


@pytest.fixture
def accept_every_deletion(monkeypatch):
    """A random model gives no deletion enough probability."""
    monkeypatch.setattr(
        SentenceCompressor,
        "_score_deletions",
        lambda _, document, sentences, cache: [[0.4] * len(item.deletions) for item in sentences],
    )


def make_document(text):
    """Return a document with an EDU for each clause."""
    clauses = list(re.finditer(r"[^,.]+[,.]? ?", text))
    edus = [Edu(*clause.span(), text[: clause.start()].count(".")) for clause in clauses]
    return Document("document", text, edus=edus)


def run_recipe(settings, documents):
    pipeline = pickle.loads(pickle.dumps(build_generate_pipeline(GenerationSettings(**settings))))
    run_stages(pipeline.stages, documents, len(documents))
    return pipeline


@pytest.mark.usefixtures("accept_every_deletion")
@pytest.mark.parametrize("max_length", [16, 30, 50])
@pytest.mark.parametrize("samples", [0, 4])
def test_candidates_are_distinct_whole_sentences_that_follow_their_plans(
    settings, max_length, samples
):
    documents = [make_document(tiny.make_article(seed, sentence_count=7)) for seed in range(3)]
    pipeline = run_recipe(settings | {"max_length": max_length, "samples": samples}, documents)
    tokenizer = pipeline.find_stage(GroundedAbstractor).compressor.model.tokenizer

    for document in documents:
        texts = [candidate.text for candidate in document.candidates]
        assert len(set(texts)) == 4
        for candidate in document.candidates:
            planned_text = " ".join(document.edu_texts()[index] for index in candidate.plan)
            assert re.findall(r"\w+", candidate.text) == re.findall(r"\w+", planned_text)
            assert all(text.endswith(".") for text in split_sentences(candidate.text))
            assert len(tokenizer.encode_batch([candidate.text])[0]) + 3 <= max_length
            assert candidate.faithfulness > 0.9


def test_deletion_probability_equals_that_of_transformers(settings, bart):
    document = make_document("the ferry carried the old farmer, the town paid the board.")
    pipeline = build_generate_pipeline(GenerationSettings(**settings))
    compressor = pipeline.find_stage(GroundedAbstractor).compressor
    cache = BatchCache()
    sentence = CompressibleSentence.from_source(document, get_sentences(document, cache)[0], 0)
    [[probability]] = compressor._score_deletions(document, [sentence], cache)

    tokenizer = transformers.AutoTokenizer.from_pretrained(bart)
    *prefix_ids, full_stop_id, _ = tokenizer("the ferry carried the old farmer.")["input_ids"]
    with torch.no_grad():
        output = transformers.AutoModelForSeq2SeqLM.from_pretrained(bart)(
            torch.tensor([tokenizer(document.text)["input_ids"]]),
            decoder_input_ids=torch.tensor([[tokenizer.eos_token_id, *prefix_ids]]),
        )
    assert probability == pytest.approx(output.logits[0, -1].softmax(0)[full_stop_id].item(), 1e-3)


@pytest.mark.usefixtures("accept_every_deletion")
def test_each_input_plan_gets_one_candidate_with_nothing_added(settings):
    document = make_document("the ferry carried the old farmer, the town paid. the wall fell.")
    document.plans = [Plan(edus, None) for edus in [(0,), (0,), (2,), (1, 2)]]
    run_recipe(settings, [document])
    candidates = sorted(document.candidates, key=lambda candidate: candidate.beam)
    assert [candidate.text for candidate in candidates] == [
        "the ferry carried the old farmer.",
        "the ferry carried the old farmer.",
        "the wall fell.",
        document.text,  # The second clause cannot stand alone.
    ]


def test_follow_writes_the_sentence_of_the_plan(settings):
    text = "the ferry carried the old farmer."
    assert Summarizer(**settings).follow(text, [0]) == text


def test_a_sentence_that_cannot_be_shortened_to_fit_ends_in_an_ellipsis(settings):
    document = make_document("the town paid " * 9 + "the board.")
    run_recipe(settings | {"max_length": 16}, [document])
    [candidate] = document.candidates
    assert re.fullmatch(r"(the town paid ){2,3}[a-z ]*[a-z]\.\.\.", candidate.text)
    assert document.text.startswith(candidate.text.removesuffix("...") + " ")


def test_a_document_fails_if_not_even_an_excerpt_fits(settings):
    document = make_document("the town paid the board.")
    run_recipe(settings | {"max_length": 4}, [document])
    assert document.error_code == ErrorCode.INPUT_TOO_LARGE
    assert "`max_length=4`" in document.error


def test_a_plan_may_have_more_edus_than_the_planner_has_steps(settings):
    text = "the ferry carried the old farmer " * 4 + "home."
    edus = [Edu(*word.span(), 0) for word in re.finditer(r"\S+ ?", text)]
    document = Document("document", text, edus=edus)
    run_recipe(settings, [document])
    [candidate] = document.candidates
    assert len(candidate.plan) == 25 > MAX_PLAN_EDUS
    assert candidate.plan_score < 0


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"preset": "cnndm", "max_length": 100}, True),
        ({"preset": "xsum"}, False),
        ({"preset": "xsum", "grounding": "strict"}, True),
        ({"grounding": "off"}, False),
        ({"method": "top-beam"}, False),
        ({"beams": 3}, False),
        ({"plan_nucleus": 0.5}, False),
        ({"abstractor": "marked"}, False),
    ],
    ids=str,
)
def test_auto_grounds_only_the_default_recipe(settings, marked, changes, expected):
    changes = {key: marked if value == "marked" else value for key, value in changes.items()}
    config = build_generate_pipeline(GenerationSettings(**settings | changes)).get_config()
    assert (config.get("grounding") == "strict") == expected


def test_strict_rejects_a_setting_that_decodes_freely():
    with pytest.raises(PgaError, match="`method=beam` decodes freely"):
        GenerationSettings(grounding="strict", method="beam")
