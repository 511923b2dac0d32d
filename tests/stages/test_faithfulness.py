import pickle

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from benchmarks.endpoint import make_completion, run_chat_server
from pga import ErrorCode, PgaError, Summarizer
from pga.core.document import Candidate, Document, Plan
from pga.models.registry import ModelRegistry
from pga.pipeline.run_stages import run_stages
from pga.release.public_settings import get_public_settings
from pga.stages.faithfulness import FaithfulnessScorer
from pga.stages.overlap_check import OverlapCheck
from pga.stages.rerankers.base import Reranker
from pga.stages.rerankers.registry import RERANKER_FACTORIES
from pga.stages.verifier import Verifier
from pga.text.faithfulness import score_faithfulness
from tests import tiny

SOURCE = "the school closed. the farmer paid the old town. the river rose."
INVENTED = "Volcanoes erupted overnight."


def create_verifier(directory):
    return Verifier(ModelRegistry("fp32").get_classifier("verifier", directory))


def verify_summaries(stage, *summaries_by_document):
    documents = [
        Document(str(index), SOURCE, candidates=list(map(Candidate, summaries)))
        for index, summaries in enumerate(summaries_by_document)
    ]
    run_stages([FaithfulnessScorer(), stage], documents, len(documents))
    return documents


@pytest.mark.parametrize("method", ["pga", "top-beam", "beam", "diverse-beam", "nucleus"])
def test_every_method_scores_its_candidates(tiny_settings, method):
    [document] = Summarizer(**tiny_settings, method=method).summarize(tiny.make_article(0))
    expected = score_faithfulness(document.text, [item.text for item in document.candidates])
    assert [(item.faithfulness, item.support) for item in document.candidates] == expected != []


def test_a_reranker_can_read_faithfulness(tiny_settings, verifier, monkeypatch):
    class FaithfulnessReranker(Reranker):
        name = "FaithfulnessReranker"
        kind = "faithfulness"

        def score_candidates(self, document, cache):
            return [candidate.faithfulness for candidate in document.candidates]

    monkeypatch.setitem(RERANKER_FACTORIES, "faithfulness", lambda _: FaithfulnessReranker())
    summarizer = Summarizer(**tiny_settings, reranker="faithfulness", verifier=verifier)
    [document] = summarizer.summarize(tiny.make_article(0))
    assert all(item.score == item.faithfulness > 0 for item in document.candidates)

    public_settings = get_public_settings(summarizer.pipeline.get_config())
    assert (public_settings["faithfulness"], public_settings["min_overlap"]) == ("entailment", 0)
    assert public_settings["models"]["verifier"]["name"] is None


def test_an_invented_top_summary_fails_its_document_by_default(tiny_settings):
    settings = {key: value for key, value in tiny_settings.items() if key != "min_overlap"}
    with run_chat_server(lambda _: make_completion(INVENTED)) as server:
        settings |= {"abstractor": "llm:any", "llm_url": server.url, "method": "single"}
        invented, copied = Summarizer(**settings).summarize([SOURCE, f"{INVENTED}\n{SOURCE}"])
        [unchecked] = Summarizer(**settings, min_overlap=0).summarize(SOURCE)
    assert (invented.error_code, invented.candidates) == (ErrorCode.UNSUPPORTED_SUMMARY, [])
    assert "almost nothing from its source" in invented.error
    assert copied.candidates[0].faithfulness == 1
    assert unchecked.summary == INVENTED


@pytest.mark.parametrize(
    ("texts", "plan_score", "expected_failure"),
    [
        ([INVENTED, SOURCE], -1.0, True),
        ([SOURCE, INVENTED], -1.0, False),
        ([INVENTED], None, False),
    ],
    ids=["invented top summary", "invented runner-up", "input plan"],
)
def test_overlap_check_reads_only_the_top_summary_of_generated_plans(
    texts, plan_score, expected_failure
):
    candidates = list(map(Candidate, texts))
    document = Document("a", SOURCE, plans=[Plan((0,), plan_score)], candidates=candidates)
    run_stages([OverlapCheck(0.2)], [document], 1)
    assert bool(document.error) == expected_failure
    assert document.candidates == ([] if expected_failure else candidates)


@pytest.mark.parametrize("min_overlap", [-0.1, 1.5, float("nan")])
def test_min_overlap_must_be_a_fraction(min_overlap):
    with pytest.raises(PgaError, match="`min_overlap` is"):
        Summarizer(min_overlap=min_overlap)


def test_verifier_scores_equal_the_entailment_probability_of_transformers(verifier):
    hf_model = transformers.AutoModelForSequenceClassification.from_pretrained(verifier)
    hf_tokenizer = transformers.AutoTokenizer.from_pretrained(verifier)

    def compute_probability(premise, hypothesis):
        logits = hf_model(**hf_tokenizer(premise, hypothesis, return_tensors="pt")).logits
        return logits.softmax(-1)[0, 1].item()

    first, second = verify_summaries(
        create_verifier(verifier),
        ["the school closed early.", ""],
        ["the river rose. the farmer paid money."],
    )
    short_score = compute_probability("the school closed.", "the school closed early.")
    long_score = compute_probability(
        "the school closed. the farmer paid the old town.", "the farmer paid money."
    )
    assert short_score != pytest.approx(long_score, abs=1e-3)
    expected_scores = pytest.approx([short_score, 0, long_score], abs=1e-5)
    assert [item.faithfulness for item in first.candidates + second.candidates] == expected_scores
    assert second.candidates[0].support[0].faithfulness == 1


def test_verifier_batches_distinct_pairs_by_length_and_retries_after_out_of_memory(
    verifier, monkeypatch
):
    summaries = [[tiny.make_article(seed, 1), INVENTED] for seed in range(60)]
    expected = verify_summaries(create_verifier(verifier), *summaries)
    shapes = []
    forward = transformers.BartForSequenceClassification.forward

    def fail_once(self, input_ids, **inputs):
        shapes.append(input_ids.shape)
        if len(shapes) == 1:
            raise torch.OutOfMemoryError
        return forward(self, input_ids, **inputs)

    monkeypatch.setattr(transformers.BartForSequenceClassification, "forward", fail_once)
    actual = verify_summaries(create_verifier(verifier), *summaries)
    assert [document.candidates[0].faithfulness for document in actual] == pytest.approx(
        [document.candidates[0].faithfulness for document in expected], abs=1e-5
    )
    failed_shape, *retried_shapes = shapes
    assert retried_shapes[0][0] < failed_shape[0]
    assert retried_shapes[0][1] > retried_shapes[1][1]
    # Each half of the batch scores the shared sentence once.
    assert sum(row_count for row_count, _ in retried_shapes) == 62


def test_verifier_accepts_special_tokens_long_sentences_and_no_pair(verifier):
    stage = create_verifier(verifier)
    [document] = verify_summaries(stage, ["a </s> bird.", "a bird.", "zebra " * 150])
    assert all(0 < candidate.faithfulness < 1 for candidate in document.candidates)
    [document] = verify_summaries(stage, [SOURCE])
    assert document.candidates[0].faithfulness == 1


def test_verifier_loads_lazily(verifier):
    assert len(pickle.dumps(create_verifier(verifier))) < 10_000


@pytest.mark.parametrize("labels", [("negative", "positive"), ("entailment",)])
def test_a_checkpoint_without_an_entailment_class_is_rejected(tiny_settings, tmp_path, labels):
    with pytest.raises(PgaError, match=r"cannot be the `verifier`.*'entailment'") as raised:
        Summarizer(**tiny_settings, verifier=tiny.save_classifier(tmp_path, labels))
    assert raised.value.code == ErrorCode.INVALID_MODEL


def test_an_incomplete_checkpoint_is_rejected(tmp_path):
    with pytest.raises(PgaError, match=r"lacks config\.json"):
        create_verifier(str(tmp_path))
    directory = tiny.save_classifier(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    del tensors["classification_head.out_proj.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(PgaError, match="missing the tensor classification_head"):
        verify_summaries(create_verifier(directory), [INVENTED])


def test_non_finite_verifier_scores_fail_the_document(tmp_path):
    directory = tiny.save_classifier(tmp_path)
    tensors = load_file(tmp_path / "model.safetensors")
    tensors["classification_head.out_proj.bias"].fill_(torch.nan)
    save_file(tensors, tmp_path / "model.safetensors")
    [document] = verify_summaries(create_verifier(directory), [INVENTED])
    assert document.error_code == ErrorCode.NON_FINITE
