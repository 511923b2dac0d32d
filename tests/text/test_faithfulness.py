import pytest
from hypothesis import given
from hypothesis import strategies as st

from pga.text.alignment import SourceIndex
from pga.text.faithfulness import Faithfulness, score_faithfulness
from pga.text.premise import PremiseBuilder
from pga.text.source_overlap import compute_source_overlap
from pga.text.words import find_sentence_spans, split_words
from tests import tiny

OPENING = "Mayor Ada Quill opened the ferry terminal on Monday."
COST = "The terminal cost £4.5 million and didn't open on time."
FARMERS = "Farmers, who had waited for years, welcomed the faster crossing."
PRICES = "The council will review ticket prices in March."
SOURCE = f"{OPENING} {COST} {FARMERS}\n{PRICES}"
INVENTED = "A storm destroyed several houses near the coast."
CHINESE_SOURCE = "新的渡轮码头正式启用。码头耗资四百万元、没有按时完工。农民们对此表示欢迎。"


def score_sentence(source, sentence):
    """Return the score and the texts of the supporting spans."""
    [result] = score_faithfulness(source, [sentence])
    [support] = result.sentences
    return result.score, [source[start:end] for start, end in support.source_spans]


@pytest.mark.parametrize(
    ("source", "sentence", "expected_span"),
    [
        (SOURCE, COST, COST),
        (SOURCE, "the terminal cost £ 4.5 million and did n't open on time .", COST),
        ("Ada (the mayor) left.", "ada -lrb- the mayor -rrb- left .", "Ada (the mayor) left."),
        ("Oui. Le cafe\u0301 ferme.", "LE CAFÉ FERME.", "Le cafe\u0301 ferme."),
        ("Ada left the\nold town. Bo too.", "Ada left the old town.", "Ada left the\nold town."),
        (CHINESE_SOURCE, "农民们对此表示欢迎。", "农民们对此表示欢迎。"),
    ],
)
def test_a_verbatim_sentence_scores_1(source, sentence, expected_span):
    assert score_sentence(source, sentence) == (1, [expected_span])


@pytest.mark.parametrize(
    ("source", "sentence", "expected_span"),
    [
        (SOURCE, "Farmers welcomed the faster crossing.", FARMERS),
        (SOURCE, "Ada Quill opened the terminal.", "Ada Quill opened the ferry terminal"),
        (CHINESE_SOURCE, "新的码头启用。", "新的渡轮码头正式启用。"),
    ],
)
def test_a_compression_scores_close_to_1(source, sentence, expected_span):
    score, spans = score_sentence(source, sentence)
    assert 0.95 < score < 1
    assert spans == [expected_span]


@pytest.mark.parametrize(
    ("source", "sentence"),
    [(SOURCE, INVENTED), (SOURCE, "cats purr"), (CHINESE_SOURCE, "昨晚一场风暴摧毁了海边的房屋。")],
)
def test_an_invented_sentence_scores_near_0_and_has_no_span(source, sentence):
    assert score_sentence(source, sentence) == (pytest.approx(0, abs=0.05), [])


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        (SOURCE, COST.replace("didn't", "did")),
        (SOURCE, PRICES.replace("will", "will not")),
        (SOURCE, COST.replace("4.5", "45")),
        (SOURCE, OPENING.replace("Quill", "Quilt")),
        (CHINESE_SOURCE, "码头按时完工。"),
    ],
)
def test_a_changed_negation_number_or_name_scores_low(source, sentence):
    assert score_sentence(source, sentence)[0] < 0.25


def test_a_fused_sentence_has_a_span_in_each_source_sentence():
    score, spans = score_sentence(SOURCE, "Ada Quill will review ticket prices in March.")
    assert score < 0.9
    assert spans == ["Ada Quill", "will review ticket prices in March."]


def test_a_summary_has_the_score_of_its_worst_sentence():
    summary = f" {PRICES}<n>{INVENTED}"
    [result] = score_faithfulness(SOURCE, [summary])
    assert [summary[start:end] for start, end, *_ in result.sentences] == [PRICES, INVENTED]
    assert result.score == result.sentences[1].faithfulness < result.sentences[0].faithfulness


def test_a_summary_without_words_scores_0():
    assert score_faithfulness(SOURCE, ["", " \n", "..."]) == [Faithfulness(0, ())] * 3


def test_each_distinct_sentence_is_aligned_once(monkeypatch):
    aligned_sentences = []
    align_sentence = SourceIndex.align_sentence

    def record_sentence(self, words):
        aligned_sentences.append(words)
        return align_sentence(self, words)

    monkeypatch.setattr(SourceIndex, "align_sentence", record_sentence)
    score_faithfulness(SOURCE, [f"{COST} {PRICES}", f"{PRICES} {COST}", COST])
    assert sorted(aligned_sentences) == sorted(map(split_words, [COST, PRICES]))


@pytest.mark.parametrize(
    "prefix",
    [f"{PRICES} " * 5000, "the " * 50000, tiny.make_article(0, 2000)],
    ids=["repeated sentence", "no punctuation", "small vocabulary"],
)
def test_support_is_found_at_the_end_of_a_long_repetitive_source(prefix):
    source = f"{prefix}\n\n{FARMERS}"
    [result] = score_faithfulness(source, ["Farmers welcomed the faster crossing."])
    assert result.score > 0.95
    assert result.sentences[0].source_spans == ((len(prefix) + 2, len(source)),)


TEXTS = st.lists(
    st.sampled_from(
        ["The", "ferry", "ferries", "n't", "not", "7", "İß", "码", "。", ". ", "\n", "<n>"]
    )
    | st.just(" ")
    | st.characters(codec="utf-8"),
    max_size=40,
).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_offsets_are_valid_and_scores_do_not_depend_on_other_summaries(source, summary, other):
    [result] = score_faithfulness(source, [summary])
    assert score_faithfulness(source, [other, summary])[1] == result
    assert 0 <= result.score <= 1
    for start, end, _, source_spans in result.sentences:
        assert (start, end) in find_sentence_spans(summary)
        offsets = [0, *(offset for span in source_spans for offset in span), len(source)]
        assert offsets == sorted(offsets)
        assert PremiseBuilder(source).build_premise(source_spans) or not source.strip()


@pytest.mark.parametrize(
    ("summary", "expected"),
    [("The farmer welcomes volcanoes and storms.", 0.5), (INVENTED, 0), ("On it.", 0.5), ("", 0)],
)
def test_source_overlap_is_the_fraction_of_shared_content_words(summary, expected):
    assert compute_source_overlap(SOURCE, summary) == expected


def test_a_premise_has_the_supporting_sentences_and_their_predecessors():
    builder = PremiseBuilder(SOURCE)
    start = SOURCE.index("ticket")
    assert builder.build_premise([(0, 5), (start, start + 6)]) == f"{OPENING} {FARMERS} {PRICES}"
    assert builder.build_premise([]) == f"{OPENING} {COST} {FARMERS}"
