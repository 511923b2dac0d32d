import pytest

from pga.text.summary_measures import (
    compute_copied_sentence_rate,
    compute_novel_ngram_rate,
    has_repetition,
    tokenize_sentences,
)


@pytest.mark.parametrize(
    ("source", "summary", "expected_rates"),
    [
        ("The ferry left at dawn.", "THE ferry left early.", [1 / 4, 1 / 3, 1 / 2]),
        ("Паром ушёл на рассвете.", "Паром ушёл на закате.", [1 / 4, 1 / 3, 1 / 2]),
        ("नौका सुबह चली गई।", "नौका सुबह चली थी।", [1 / 4, 1 / 3, 1 / 2]),
        ("渡轮早上离港。", "渡轮早退。", [1 / 4, 1 / 3, 1 / 2]),
        # No n-gram crosses a sentence boundary of the summary.
        ("Rain fell. Wind rose. Birds left.", "Birds left. Rain fell.", [0, 0, None]),
        ("Rain fell.", "", [None, None, None]),
    ],
)
def test_novel_ngram_rates_match_worked_examples(source, summary, expected_rates):
    summary_words, source_words = tokenize_sentences(summary), tokenize_sentences(source)
    rates = [compute_novel_ngram_rate(summary_words, source_words, size) for size in (1, 2, 3)]
    assert rates == expected_rates


@pytest.mark.parametrize(
    ("source", "summary", "expected_rate"),
    [
        ("Rain fell today. Wind rose fast.", "wind rose fast . Rain fell.", 0.5),
        ("Rain fell today. Wind rose fast.", "Fell today.", 0),
        ("Rain fell\ntoday. Wind rose fast.", "Rain fell today.", 1),
        ("渡轮早上离港。大雨封桥。", "大雨封桥。渡轮离港。", 0.5),
        ("Rain fell.", "...", None),
    ],
)
def test_only_whole_source_sentences_count_as_copied(source, summary, expected_rate):
    rate = compute_copied_sentence_rate(tokenize_sentences(summary), tokenize_sentences(source))
    assert rate == expected_rate


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("He won. He won.", True),
        ("Heavy rain closed the bridge. The bridge was closed by rain on Monday.", True),
        ("Heavy rain closed the bridge. The council will repair the bridge.", False),
        ("They said that it was over. They said that it was cold.", False),
        ("Сильный дождь закрыл старый мост. Старый мост закрыл дождь.", True),
        ("Сильный дождь закрыл старый мост. Совет оплатит ремонт.", False),
        ("大雨封闭了老桥。昨天大雨封闭老桥。", True),
        ("大雨封闭了老桥。议会支付老桥维修费。", False),
        ("", False),
    ],
)
def test_repetition_needs_two_sentences_with_the_same_content(summary, expected):
    assert has_repetition(tokenize_sentences(summary)) is expected
