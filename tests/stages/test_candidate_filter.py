import pytest

from pga.core.document import Candidate
from pga.pipeline.run_stages import run_stages
from pga.stages.candidate_filter import CandidateFilter
from tests.stages.documents import make_segmented_document


def filter_candidates(document, candidate_count):
    run_stages([CandidateFilter(candidate_count)], [document], batch_size=1)
    return document.candidates


@pytest.mark.parametrize(
    ("candidate_count", "expected_names"), [(5, "abcde"), (4, "bcde"), (3, "cde"), (2, "de")]
)
def test_filter_drops_repeats_and_then_the_lowest_adherence(candidate_count, expected_names):
    document = make_segmented_document(["red fox. "], ["blue bird. "], ["green frog."])
    candidates_by_name = {
        "a": Candidate("red fox", (0, 1)),
        "b": Candidate("a red fox", (0, 2)),
        "c": Candidate("blue bird", (0, 1, 2)),
        "d": Candidate("red fox", (0,)),
        "e": Candidate("green frog", (2,)),
    }
    document.candidates = list(candidates_by_name.values())

    candidates = filter_candidates(document, candidate_count)
    expected = [(candidates_by_name[name].plan, beam) for beam, name in enumerate(expected_names)]
    assert [(candidate.plan, candidate.beam) for candidate in candidates] == expected


def test_filter_keeps_the_best_consensus_score_despite_low_adherence():
    document = make_segmented_document(["red fox. "], ["blue bird. "], ["green frog."])
    document.samples = ["a green frog"]
    document.candidates = [
        Candidate("red fox", (0,)),
        Candidate("green frog", (0, 1)),
        Candidate("blue bird", (1,)),
    ]
    candidates = filter_candidates(document, 2)
    assert [candidate.text for candidate in candidates] == ["red fox", "green frog"]


def test_filter_drops_repeated_texts_first_without_latin_words():
    document = make_segmented_document(["東京。"], ["大阪。"], ["京都。"])
    document.candidates = [
        Candidate("大阪", (1,)),
        Candidate("大阪", (1, 2)),
        Candidate("京都", (2,)),
        Candidate("東京", (0,)),
    ]
    assert [candidate.plan for candidate in filter_candidates(document, 2)] == [(1,), (2,)]
