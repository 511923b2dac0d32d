"""Each part learns a task that needs its defining ability, and `Summarizer` loads the result."""

import random
import shutil

import numpy as np
import pytest
import transformers

from pga import PgaError, Summarizer
from pga.config.training import TrainingOverrides
from pga.config.training_presets import build_training_config
from pga.core.document import Plan
from pga.models.planner_head import PlannerHead
from pga.models.registry import ModelRegistry
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.readers.corpus import Corpus
from pga.stages.abstractor import MarkedAbstractor
from pga.stages.planner import Planner
from pga.stages.truncation import TokenBudget, truncate_document
from pga.text.edus import NEW_SENTENCE
from pga.training.tasks.heads import SegmenterTask
from tests import tiny, trainings

TOPICS = ["ferry", "river", "town", "book", "marsh"]


def make_sentence(topic):
    return " ".join([topic] * 5) + "."


def make_row(row_id, topics, reference):
    """Each topic becomes one sentence, which is one EDU."""
    text = ""
    edus = []
    for topic in topics:
        sentence = make_sentence(topic)
        edus.append([len(text), len(text) + len(sentence)])
        text += sentence + " "
    return {"id": row_id, "text": text, "edus": edus, "reference": reference}


def make_single_topic_rows(count):
    """Each row's reference names its topic. Its candidates name every topic."""
    rng = random.Random(0)
    rows = []
    for index in range(count):
        topic = TOPICS[index % 5]
        row = make_row(index, [topic] * (1 + index % 3), f"the {topic} rose.")
        candidates = [f"the {word} rose." for word in rng.sample(TOPICS, 5)]
        rows.append(row | {"candidates": candidates})
    return rows


def train_part(part, rows, directory, steps, **overrides):
    """Return the finished output, and the documents of the examples."""
    spec = trainings.make_spec(
        part,
        rows,
        directory,
        steps=steps,
        validation_interval=steps,
        batch_size=8,
        micro_batch_size=8,
        learning_rate=3e-3,
        max_grad_norm=1,
        **overrides,
    )
    return trainings.train_to_completion(spec), trainings.load_dataset(spec).get_documents()


def read_document(directory, row):
    corpus = Corpus(tiny.write_jsonl(directory / "input.jsonl", [row]), with_edus=True)
    [document] = corpus.iter_documents()
    return document


def test_abstractor_follows_plan(tiny_settings, bart, tmp_path):
    """All the documents are the same, so only the markers determine the reference."""
    rows = [make_row(index, TOPICS, make_sentence(TOPICS[index % 5])) for index in range(100)]
    output, [document, *_] = train_part(
        "abstractor", rows, tmp_path, steps=200, model=bart, plain_weight=0.1, null_plan=True
    )
    assert output.read_record()["validation"]["adherence"] == 100

    summarizer = Summarizer(**tiny_settings | {"abstractor": output.url, "samples": 0})
    document.plans = [Plan((index,), score=0.0) for index in range(5)]
    run_stages([summarizer.pipeline.find_stage(MarkedAbstractor)], [document], batch_size=1)
    for candidate, topic in zip(document.candidates, TOPICS, strict=True):
        assert candidate.text.startswith(topic)

    [document] = summarizer.summarize(tiny.make_article(0))
    candidates = sorted(document.candidates, key=lambda candidate: candidate.beam)
    assert [bool(candidate.plan) for candidate in candidates] == [True, True, True, False]


def test_planner_conditions_on_previous_edu(tiny_settings, bart, tmp_path):
    """One document has two oracle plans, so only the first EDU determines the second."""
    # Large random weights make all EDU vectors similar, unlike those of a pretrained encoder.
    hf_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(bart)
    for parameter in hf_model.model.encoder.layers.parameters():
        if parameter.ndim == 2:
            parameter.data *= 0.1
    base_model = str(shutil.copytree(bart, tmp_path / "base"))
    hf_model.save_pretrained(base_model)

    plans = [(0, 3), (1, 4)]
    references = [" ".join(make_sentence(TOPICS[index]) for index in plan) for plan in plans]
    rows = [make_row(index, TOPICS, references[index % 2]) for index in range(40)]
    output, [document, *_] = train_part("planner", rows, tmp_path, steps=200, model=base_model)
    head = ModelRegistry("fp32").get_head(PlannerHead, output.url)
    run_stages([Planner(head, plan_count=16, seed=0)], [document], batch_size=1)
    first, second, third, *_ = document.plans
    assert {first.edus, second.edus} == set(plans)
    assert second.score > third.score + 1

    trained_encoder = transformers.AutoModel.from_pretrained(output.url).encoder
    base_encoder = transformers.AutoModel.from_pretrained(base_model).encoder
    assert not trained_encoder.layers[0].fc1.weight.allclose(base_encoder.layers[0].fc1.weight)

    summarizer = Summarizer(**tiny_settings | {"planner": output.url})
    [long_document] = summarizer.summarize(tiny.make_article(0, sentence_count=40))
    assert long_document.truncated
    assert len(long_document.candidates) == 4
    with pytest.raises(PgaError, match="is a planner, and cannot be the abstractor"):
        Summarizer(**tiny_settings | {"abstractor": output.url})


def test_summarizer_conditions_on_source_and_loads_in_transformers(pegasus, tmp_path):
    rows = make_single_topic_rows(100)
    output, documents = train_part("summarizer", rows, tmp_path, steps=150, model=pegasus)
    hf_model = transformers.AutoModelForSeq2SeqLM.from_pretrained(output.url)
    hf_tokenizer = transformers.AutoTokenizer.from_pretrained(output.url)
    for document in documents[-5:]:
        [token_ids] = hf_model.generate(**hf_tokenizer(document.text, return_tensors="pt"))
        assert hf_tokenizer.decode(token_ids, skip_special_tokens=True) == document.reference
    # Without a preset, the lengths come from the references.
    assert hf_model.generation_config.min_length == 3
    assert hf_model.generation_config.max_length == 7


def test_reranker_ranks_matching_candidate_first(bart, tmp_path):
    rows = make_single_topic_rows(200)
    output, _ = train_part("reranker", rows, tmp_path, steps=150, model=bart, margin=0.05)
    assert output.read_record()["validation"]["rouge2"] == 100


@pytest.mark.parametrize("max_tokens", [8, 40, 41, 42, 43, 128])
def test_marked_model_keeps_every_edu_that_fits_with_markers(bart, tmp_path, max_tokens):
    document = read_document(tmp_path, make_row("a", TOPICS * 9, reference=""))
    model = ModelRegistry("fp32").get_model("model", bart)
    budget = TokenBudget(model, max_tokens, marked=True)
    truncate_document(document, [budget], BatchCache())
    token_ids = budget.tokenize(document).token_ids
    assert [token_ids] == model.tokenizer.encode_batch([document.truncated_text.strip()])
    marker_count = 2 * len(document.edus)
    special_token_count = 2
    assert max_tokens - 8 < len(token_ids) + marker_count + special_token_count <= max_tokens


def test_segmenter_example_of_long_document_has_every_gold_boundary(bart, tmp_path):
    gold_row = tiny.make_gold_row(0, sentence_count=40)
    config = build_training_config("segmenter", overrides=TrainingOverrides(model=bart))
    features = SegmenterTask(config, "fp32").build_features(read_document(tmp_path, gold_row))
    labels = features["labels"]
    assert len(labels) == len(features["states"]) > 3 * 128
    assert np.count_nonzero(labels) == len(gold_row["edus"])
    assert np.count_nonzero(labels == NEW_SENTENCE) == 40


@pytest.mark.parametrize(("part", "expected_count"), [("abstractor", 1), ("summarizer", 2)])
def test_reference_without_rouge_words_is_skipped_if_oracle_is_needed(
    bart, tmp_path, part, expected_count
):
    rows = [make_row("a", TOPICS, "the ferry"), make_row("b", TOPICS, "東京")]
    assert trainings.make_spec(part, rows, tmp_path, model=bart).example_count == expected_count
