import shutil

import pytest
import torch
import transformers

from pga import Summarizer
from pga.core.document import Candidate, Document, Edu
from pga.core.errors import ErrorCode, PgaError
from pga.models.registry import ModelRegistry
from pga.pipeline.run_stages import run_stages
from pga.stages.rerankers.base import Reranker
from pga.stages.rerankers.consensus import ConsensusReranker
from pga.stages.rerankers.registry import RERANKER_FACTORIES, create_reranker
from pga.text.overlap import compute_rouge_n
from tests import tiny

SOURCE = "The ferry rose, the Town said."
CANDIDATE_TEXTS = ("the ferry rose", "A Town said the old wall fell")


def rank_candidates(reranker, source=SOURCE, texts=CANDIDATE_TEXTS, samples=()):
    document = Document(
        "a",
        source,
        edus=[Edu(0, len(source), 0)],
        samples=list(samples),
        candidates=[Candidate(text) for text in texts],
    )
    run_stages([reranker], [document], batch_size=1)
    return document.candidates


def test_consensus_score_is_mean_rouge_against_the_samples():
    """Every trigram of the second candidate is novel, so it gets the full penalty."""
    candidates = rank_candidates(ConsensusReranker(), samples=["old wall", "the ferry rose"])
    assert candidates[0].text == "the ferry rose"
    rouge_sum_against_wall = 4 / 9 + 2 / 7
    rouge_sum_against_ferry = 2 / 10
    expected_scores = [(0 + 2) / 4, (rouge_sum_against_wall + rouge_sum_against_ferry) / 4 - 0.12]
    assert [candidate.score for candidate in candidates] == pytest.approx(expected_scores)


def test_consensus_ranks_a_false_splice_below_a_true_summary_with_less_overlap():
    source = "The mayor praised the crew of the ferry. The storm sank the yacht of the banker."
    samples = [source, "The storm sank a boat. Its crew was praised."]
    spliced_text = "The storm sank the crew."
    true_text = "The storm sank the yacht."
    spliced_rouge, true_rouge = compute_rouge_n([spliced_text, true_text], samples).mean((1, 2))
    assert spliced_rouge > true_rouge

    candidates = rank_candidates(ConsensusReranker(), source, [spliced_text, true_text], samples)
    assert [candidate.text for candidate in candidates] == [true_text, spliced_text]
    assert candidates[0].score == pytest.approx(true_rouge)


def compute_likelihood_scores(model_path):
    candidates = rank_candidates(create_reranker(str(model_path), ModelRegistry("fp32")))
    assert candidates[0].score >= candidates[1].score
    return {candidate.text: candidate.score for candidate in candidates}


def compute_brio_scores(directory, normalize=str):
    """Return the approximate expected scores, computed with transformers."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    is_bart = model.config.model_type == "bart"
    start_token_id = tokenizer.bos_token_id if is_bart else tokenizer.pad_token_id
    length_penalty = 2.0 if is_bart else 0.6
    source_ids = torch.tensor([tokenizer.encode(normalize(SOURCE))])

    scores = {}
    for text in CANDIDATE_TEXTS:
        token_ids = tokenizer.encode(normalize(text), add_special_tokens=False)
        decoder_input_ids = torch.tensor([[start_token_id, *token_ids]])
        target_ids = [*token_ids, tokenizer.eos_token_id]
        logits = model(source_ids, decoder_input_ids=decoder_input_ids).logits[0]
        log_prob = logits.log_softmax(1)[range(len(target_ids)), target_ids].sum().item()
        scores[text] = log_prob / len(target_ids) ** length_penalty
    return pytest.approx(scores, rel=1e-4)


@pytest.mark.parametrize("family", ["bart", "pegasus"])
def test_likelihood_score_equals_brio_score(family, request):
    directory = request.getfixturevalue(family)
    assert compute_likelihood_scores(directory) == compute_brio_scores(directory)


def test_uncased_checkpoint_reads_lower_case(bart, tmp_path):
    uncased_directory = shutil.copytree(bart, tmp_path / "brio-cnndm-uncased")
    scores = compute_likelihood_scores(uncased_directory)
    assert scores == compute_brio_scores(bart, str.lower)
    assert scores != compute_brio_scores(bart)


def test_brio_state_dict_loads_only_if_complete(bart, tmp_path):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(bart)
    directory = shutil.copytree(
        bart, tmp_path / "brio", ignore=shutil.ignore_patterns("*.safetensors")
    )
    state_dict = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save(state_dict, directory / "model_ranking.bin")
    assert compute_likelihood_scores(directory / "model_ranking.bin") == compute_brio_scores(bart)

    del state_dict["model.model.decoder.layers.1.fc1.weight"]
    torch.save(state_dict, directory / "partial.bin")
    with pytest.raises(
        PgaError, match=r"missing the tensor model\.decoder\.layers\.1\.fc1"
    ) as info:
        compute_likelihood_scores(directory / "partial.bin")
    assert info.value.code == ErrorCode.INVALID_MODEL


class BrevityReranker(Reranker):
    name = "BrevityReranker"
    kind = "brevity"

    def score_candidates(self, document, cache):
        return [-len(candidate.text) for candidate in document.candidates]


def test_registered_reranker_ranks_and_is_stored(tiny_settings, monkeypatch):
    monkeypatch.setitem(RERANKER_FACTORIES, "brevity", lambda models: BrevityReranker())
    summarizer = Summarizer(**tiny_settings, method="beam", reranker="brevity")
    assert summarizer.pipeline.get_config()["reranking"] == "brevity"

    [document] = summarizer.summarize(tiny.make_article(0))
    text_lengths = [len(candidate.text) for candidate in document.candidates]
    assert [-candidate.score for candidate in document.candidates] == sorted(text_lengths)
    assert not document.samples
