import json
import shutil
from itertools import count

import pytest
import torch
import transformers

from pga import ErrorCode, PgaError, Summarizer
from pga.engine.engine import Engine
from pga.engine.models.transformer import Transformer
from pga.stages.planner import Planner
from pga.text.edus import insert_markers
from pga.text.overlap import compute_novel_trigram_rates, compute_rouge_n
from tests import tiny

TEXTS = {f"doc-{index}": tiny.make_article(index) for index in range(3)}


def get_candidates(documents):
    return [
        [(candidate.text, candidate.plan) for candidate in document.candidates]
        for document in documents
    ]


def generate_with_transformers(model_directory, token_ids):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(model_directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_directory)
    output_ids = model.generate(torch.tensor([token_ids]))[0]
    return tokenizer.decode(output_ids, skip_special_tokens=True).strip()


def test_each_document_gets_ranked_candidates_with_distinct_plans(tiny_settings):
    for document in Summarizer(**tiny_settings).summarize(TEXTS):
        assert "".join(document.edu_texts()) == TEXTS[document.id]
        assert not document.truncated
        assert len({candidate.plan for candidate in document.candidates}) == 4
        scores = [candidate.score for candidate in document.candidates]
        assert scores == sorted(scores, reverse=True)
        assert document.summary == document.candidates[0].text != ""


def test_results_depend_on_seed_and_id_but_not_on_the_batch(tiny_settings):
    summarizer = Summarizer(**tiny_settings)
    batched = get_candidates(summarizer.summarize(TEXTS))
    individual = [
        get_candidates(summarizer.summarize({text_id: text}))[0] for text_id, text in TEXTS.items()
    ]
    assert batched == individual
    assert batched != get_candidates(Summarizer(**tiny_settings, seed=1).summarize(TEXTS))


def test_the_default_recipe_encodes_each_document_once(tiny_settings, monkeypatch):
    encoded_sequences = []
    encode_batch = Transformer._encode_batch

    def record_sequences(self, sequences, output_layers):
        encoded_sequences.extend(sequences)
        return encode_batch(self, sequences, output_layers)

    monkeypatch.setattr(Transformer, "_encode_batch", record_sequences)
    Summarizer(**tiny_settings).summarize(TEXTS)
    assert len(encoded_sequences) == len(TEXTS)


@pytest.mark.parametrize("failing_call", [1, 2, 5, 25])
def test_running_out_of_memory_changes_no_result(tiny_settings, monkeypatch, caplog, failing_call):
    expected = get_candidates(Summarizer(**tiny_settings).summarize(TEXTS))
    call_numbers = count(1)
    run_stack = Transformer._run_stack

    def fail_once(*arguments):
        if next(call_numbers) == failing_call:
            raise torch.OutOfMemoryError
        return run_stack(*arguments)

    monkeypatch.setattr(Transformer, "_run_stack", fail_once)
    assert get_candidates(Summarizer(**tiny_settings).summarize(TEXTS)) == expected
    assert "ran out of memory; retrying" in caplog.text


def test_a_document_that_never_fits_in_memory_fails_with_that_cause(tiny_settings, monkeypatch):
    def run_out_of_memory(*arguments):
        raise torch.OutOfMemoryError("no memory")

    monkeypatch.setattr(Transformer, "compute_logits", run_out_of_memory)
    documents = Summarizer(**tiny_settings).summarize(TEXTS)
    assert [document.error for document in documents] == ["OutOfMemoryError: no memory"] * 3


def test_an_exception_fails_only_the_document_that_causes_it(tiny_settings, monkeypatch):
    expected = get_candidates(Summarizer(**tiny_settings).summarize(TEXTS))
    process_batch = Planner.process_batch

    def fail_on_second_document(self, documents, cache):
        process_batch(self, documents, cache)
        if any(document.id == "doc-1" for document in documents):
            raise IndexError("a bug")

    monkeypatch.setattr(Planner, "process_batch", fail_on_second_document)
    documents = Summarizer(**tiny_settings).summarize(TEXTS)
    assert [document.error for document in documents] == [None, "IndexError: a bug", None]
    assert get_candidates(documents) == [expected[0], [], expected[2]]


def test_an_invalid_text_fails_individually(tiny_settings):
    texts = ["", None, " \n", "a\ud800", 7, TEXTS["doc-0"]]
    *failed_documents, valid_document = Summarizer(**tiny_settings).summarize(texts)
    causes = ["empty", "missing", "empty", "surrogate", "int"]
    for cause, document in zip(causes, failed_documents, strict=True):
        assert cause in document.error
        assert (document.error_code, document.candidates) == (ErrorCode.INVALID_INPUT, [])
    assert valid_document.candidates


def test_a_one_edu_text_has_one_plan_and_no_forced_length(tiny_settings, monkeypatch):
    recorded_requests = []
    search = Engine.rewarded_beam_search

    def record_requests(self, requests, *arguments, **options):
        recorded_requests.extend(requests)
        return search(self, recorded_requests, *arguments, **options)

    monkeypatch.setattr(Engine, "rewarded_beam_search", record_requests)
    summarizer = Summarizer(**tiny_settings, min_length=50, max_length=60)
    [document] = summarizer.summarize("the ferry rose.")
    assert [candidate.plan for candidate in document.candidates] == [(0,)]
    assert (recorded_requests[0].min_length, recorded_requests[0].max_length) == (3, 7)


@pytest.mark.parametrize(
    ("role", "model_fixture", "max_tokens"),
    [
        ("abstractor", "bart", 128),
        ("abstractor", "marked", 128),
        ("abstractor", "pegasus", 48),
        ("reranker", "pegasus", 48),
    ],
)
def test_a_long_text_is_truncated_at_an_edu_under_the_lowest_limit(
    tiny_settings, request, role, model_fixture, max_tokens
):
    model_directory = request.getfixturevalue(model_fixture)
    text = tiny.make_article(0, sentence_count=60)
    [default_document] = Summarizer(**tiny_settings).summarize(text)
    [document] = Summarizer(**tiny_settings | {role: model_directory}).summarize(text)
    assert document.truncated and document.text == text
    assert document.edus == default_document.edus[: len(document.edus)]
    assert len(document.candidates) == 4

    tokenizer = transformers.AutoTokenizer.from_pretrained(model_directory)
    token_count = len(tokenizer.encode(document.truncated_text.strip()))
    if model_fixture == "marked":
        token_count += 2 * len(document.edus)
    assert max_tokens - 25 < token_count <= max_tokens


def test_markers_surround_each_planned_edu():
    marked_ids = insert_markers([5, 6, 7, 8], [0, 1, 3, 4], (1, 2), [-1, -2])
    assert marked_ids == [5, -1, 6, 7, -2, -1, 8, -2]


def test_the_paper_recipe_marks_plans_and_draws_no_samples(tiny_settings, marked, bart):
    settings = tiny_settings | {"abstractor": marked, "reranker": bart, "samples": None}
    summarizer = Summarizer(**settings)
    assert summarizer.pipeline.get_config()["recipe"] == "paper"
    [document] = summarizer.summarize(tiny.make_article(0, sentence_count=4))
    assert not document.samples

    tokenizer = transformers.AutoTokenizer.from_pretrained(marked)
    first_edu, *later_edus = (text.strip() for text in document.edu_texts())
    edu_texts = [first_edu, *(f" {text}" for text in later_edus)]
    for candidate in document.candidates:
        marked_text = "".join(
            f"<e>{text}</e>" if index in candidate.plan else text
            for index, text in enumerate(edu_texts)
        )
        assert candidate.text == generate_with_transformers(marked, tokenizer.encode(marked_text))


def test_top_beam_equals_the_output_of_transformers(tiny_settings, bart):
    [document] = Summarizer(**tiny_settings, method="top-beam").summarize(TEXTS["doc-0"])
    token_ids = transformers.AutoTokenizer.from_pretrained(bart).encode(document.text)
    assert get_candidates([document]) == [[(generate_with_transformers(bart, token_ids), ())]]


def test_beam_baseline_returns_every_beam_with_index(tiny_settings, bart):
    [document] = Summarizer(**tiny_settings, method="beam").summarize(TEXTS["doc-0"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(bart)
    beams = transformers.AutoModelForSeq2SeqLM.from_pretrained(bart).generate(
        torch.tensor([tokenizer.encode(document.text)]), num_beams=4, num_return_sequences=4
    )
    expected = [text.strip() for text in tokenizer.batch_decode(beams, skip_special_tokens=True)]
    text_by_beam = {candidate.beam: candidate.text for candidate in document.candidates}
    assert text_by_beam == dict(enumerate(expected))


@pytest.mark.parametrize("method", ["beam", "diverse-beam", "nucleus"])
@pytest.mark.parametrize("uses_consensus", [True, False])
def test_a_baseline_works_with_any_reranker(tiny_settings, method, uses_consensus, pegasus):
    reranker = "consensus" if uses_consensus else pegasus
    summarizer = Summarizer(**tiny_settings, method=method, reranker=reranker)
    [document] = summarizer.summarize(TEXTS["doc-0"])
    texts = [candidate.text for candidate in document.candidates]
    scores = [candidate.score for candidate in document.candidates]
    assert len(texts) == 4 and len(set(texts)) > 1
    assert scores == sorted(scores, reverse=True)
    assert len(document.samples) == (4 if uses_consensus else 0)
    if uses_consensus:
        assert set(texts) != set(document.samples)
        known_texts = [document.truncated_text, *document.samples]
        novel_trigram_rates = compute_novel_trigram_rates(texts, known_texts)
        mean_rouge = compute_rouge_n(texts, document.samples).mean((1, 2))
        assert scores == pytest.approx(list(mean_rouge - 0.12 * novel_trigram_rates))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"abstractor": "./no/such/model"}, "no model at .*no/such/model"),
        ({"candidates": 0}, "`candidates` is 0"),
        ({"precision": "fp8"}, "`precision` is 'fp8'"),
        ({"min_length": 30, "max_length": 20}, "`min_length` is 30"),
        ({"max_length": 500}, "the abstractor allows .*128"),
        ({"method": "nucleus", "beams": 2}, "`beams` does not apply"),
    ],
)
def test_an_error_names_the_invalid_setting(tiny_settings, changes, message):
    with pytest.raises(PgaError, match=message):
        Summarizer(**tiny_settings | changes)


def test_a_model_in_the_wrong_role_is_rejected(tiny_settings, bart, tmp_path):
    with pytest.raises(PgaError, match="is not a planner"):
        Summarizer(**tiny_settings | {"planner": tiny_settings["segmenter"]})
    t5_directory = shutil.copytree(bart, tmp_path / "t5")
    (t5_directory / "config.json").write_text(json.dumps({"model_type": "t5"}))
    with pytest.raises(PgaError, match=r" t5\b.* BART or PEGASUS") as raised:
        Summarizer(**tiny_settings | {"abstractor": str(t5_directory)})
    assert raised.value.code == ErrorCode.INVALID_MODEL


@pytest.mark.parametrize(
    ("generation_config", "user_settings", "expected"),
    [
        ({"max_length": 64, "num_beams": 8}, {}, (8, 0, 64, 1.0, 0)),
        ({"num_beams": 2}, {"max_length": 100}, (2, 50, 100, 2.0, 3)),
        ({"min_length": 90, "max_length": 100}, {"beams": 3}, (3, 90, 100, 1.0, 0)),
    ],
)
def test_user_settings_override_the_checkpoints_generation_config(
    tiny_settings, tmp_path, generation_config, user_settings, expected
):
    model_directory = shutil.copytree(tiny_settings["abstractor"], tmp_path / "model")
    (model_directory / "generation_config.json").write_text(json.dumps(generation_config))
    summarizer = Summarizer(**tiny_settings | {"abstractor": model_directory}, **user_settings)
    config = summarizer.pipeline.get_config()
    keys = ("beams", "min_length", "max_length", "length_penalty", "no_repeat_ngram")
    assert tuple(config[key] for key in keys) == expected
