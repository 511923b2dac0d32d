import bert_score
import numpy as np
import pytest
import torch
import transformers
from rouge_score.rouge_scorer import RougeScorer

from pga.metrics.bertscore import BertScore
from pga.metrics.perl_rouge import PerlRouge
from pga.metrics.rouge import ROUGE_NAMES, compute_rouge
from pga.metrics.statistics import compute_bootstrap_intervals, compute_p_values
from pga.text.sentences import split_sentences
from tests import tiny

REFERENCE = ["Mr. Ode's ferries closed on Monday.", "The U.S. board paid 3.5 million!"]
SUMMARY = ["The board has paid millions.", "A ferry closes on Monday, said Mr. Ode."]


@pytest.mark.parametrize(
    "layout",
    [" ".join, "\n".join, "\r\n".join, "<n>".join, lambda lines: " ".join(lines).lower()],
    ids=["one line", "lines", "windows", "pegasus", "lowercased"],
)
def test_rouge_equals_rouge_score_with_one_sentence_per_line(layout):
    scorer = RougeScorer(ROUGE_NAMES, use_stemmer=True)
    expected = scorer.score("\n".join(REFERENCE), "\n".join(SUMMARY))
    scores = compute_rouge(layout(SUMMARY), layout(REFERENCE))
    assert scores == pytest.approx([100 * expected[name].fmeasure for name in ROUGE_NAMES])
    assert scores[3] > scores[2] + 10


def test_perl_rouge_stems_splits_sentences_and_keeps_pairs_in_order():
    pairs = [
        ("Birds fell. The ferry rose.", "The ferries rose. A bird fell.", [90.91, 66.67, 90.91]),
        # The script's tokens are "do", "n" and "t", where rouge-score's are "don" and "t".
        ("They don't", "they do", [200 / 3, 50, 200 / 3]),
        ("", "the wall", [0, 0, 0]),
        ("\u6e21\u8f6e", "the wall", [0, 0, 0]),
    ] * 3
    summaries, references, expected = map(list, zip(*pairs, strict=True))
    assert np.allclose(PerlRouge().compare(summaries, references), expected, atol=0.01)


def test_bertscore_equals_the_bert_score_package(tmp_path):
    backend = tiny.make_bart_tokenizer().backend_tokenizer
    backend.model.save(str(tmp_path))
    torch.manual_seed(0)
    config = transformers.RobertaConfig(
        vocab_size=backend.get_vocab_size(),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=64,
        max_position_embeddings=42,
        initializer_range=0.2,
    )
    transformers.RobertaModel(config).save_pretrained(tmp_path)
    summaries = [tiny.make_article(seed, 1 + seed % 5) for seed in range(10)]
    references = [tiny.make_article(seed + 20, 2) for seed in range(10)]
    oracle_scorer = bert_score.BERTScorer(str(tmp_path), num_layers=2, batch_size=1)
    # bert_score requests the prefix space in a way that transformers 5 ignores.
    oracle_scorer._tokenizer = transformers.AutoTokenizer.from_pretrained(
        tmp_path, add_prefix_space=True, model_max_length=40
    )
    expected = 100 * oracle_scorer.score(summaries, references, batch_size=1)[2]
    actual = BertScore(str(tmp_path), layer=2).compare([*summaries, ""], [*references, "a wall"])
    assert np.ravel(actual) == pytest.approx([*expected.tolist(), 0], abs=1e-3)


def test_an_interval_is_about_two_standard_errors_each_way():
    values = np.random.default_rng(1).normal([40, 20], [10, 1], (400, 2))
    margins = 1.96 * values.std(0) / 20
    expected = np.stack([values.mean(0) - margins, values.mean(0) + margins], 1)
    assert (np.abs(compute_bootstrap_intervals(values) - expected) < 0.12 * margins[:, None]).all()


def test_p_values_approximate_the_exact_permutation_test():
    differences = np.array([[1, 0, 1], [2, 0, -1], [3, 0, 0], [4, 0, 0.0]])
    assert compute_p_values(differences) == pytest.approx([2 / 16, 1, 1], abs=0.02)


@pytest.mark.parametrize(
    "sentences",
    [
        ["a man -LRB- 42 -RRB- died .", "police came .", "they saw [UNK] ."],
        ["On Jan. 5 Capt. Ode said no.", "It's Ode's.", "She left at 5 p.m. on a ferry."],
    ],
)
def test_sentences_are_found_in_tokenized_and_abbreviated_text(sentences):
    assert split_sentences(" ".join(sentences)) == sentences
