import pytest

from pga.core.document import Candidate, Document, Edu
from pga.evaluation.analysis import CandidateAnalysis
from pga.evaluation.results import aggregate_metrics
from pga.metrics.base import compute_metrics
from pga.metrics.rouge import Rouge

TEXT = "aa bb, cc dd. ee ff. gg hh."
EDUS = [Edu(0, 7, 0), Edu(7, 14, 0), Edu(14, 21, 1), Edu(21, 27, 2)]
CANDIDATES = [
    Candidate("Aa bb gg hh.", (0, 2, 3), beam=2),
    Candidate("Aa bb ee ff.", (0, 2), beam=1),
    Candidate("Gg hh.", (2,), beam=0),
    Candidate("Aa bb. Ee ff zz.", (0, 1), beam=3),
]


def analyze_documents(*documents):
    rows = compute_metrics([Rouge(), CandidateAnalysis()], list(documents))
    metrics_by_key = {(None, str(index)): row for index, row in enumerate(rows)}
    return aggregate_metrics(metrics_by_key, [Rouge()])["analysis"]


def test_each_analysis_matches_a_worked_example():
    analysis = analyze_documents(
        Document("a", TEXT, reference="Aa bb ee ff.", edus=EDUS, candidates=CANDIDATES)
    )
    rouge1 = [0, 100, 50, 800 / 9]
    selected_scores = {name: row["rouge1"] for name, row in analysis["candidates"].items()}
    expected = {"first": 0, "mean": sum(rouge1) / 4, "top_ranked": 50, "best": 100}
    assert selected_scores == pytest.approx(expected)
    assert analysis["by_beam"] == {
        "words": [2, 4, 4, 5],
        "uniqueness": [1, 2, 3, 3],
        "rouge1": pytest.approx(rouge1),
        "salience": [0, 100, 50, 100],
    }
    derived = analysis["plans"]["derived"]
    explicit = analysis["plans"]["explicit"]
    assert (derived["distinct"], explicit["distinct"]) == (3, 4)
    assert derived["rouge1"] == 62.5
    assert explicit["rouge1"] == pytest.approx((200 / 3 + 100 + 80 + 50) / 4)
    assert analysis["adherence"] == pytest.approx(
        {"recall": (100 + 200 / 3 + 50) / 4, "precision": 62.5, "f1": (100 + 80 + 50) / 4}
    )
    assert analysis["fusion"] == {
        "candidates": {"source_sentences": 1.75, "summary_sentences": 1.25, "ratio": 1.5},
        "reference": {"source_sentences": 2, "summary_sentences": 1, "ratio": 2},
    }
    assert list(analysis["oracle"]["edus"].values()) == [4, 2, 100, 100]
    assert list(analysis["oracle"]["sentences"].values()) == pytest.approx([3, 2, 80, 50])


def test_means_cover_only_the_documents_that_have_the_value():
    unreferenced = Document("b", TEXT, edus=EDUS, candidates=[Candidate("aa bb cc dd")])
    assert analyze_documents(unreferenced).keys() == {"edus", "by_beam", "plans", "fusion"}
    combined = analyze_documents(
        unreferenced,
        Document("a", TEXT, reference="Aa bb ee ff.", edus=EDUS, candidates=CANDIDATES),
    )
    assert combined["by_beam"]["words"] == [3, 4, 4, 5]
    assert combined["candidates"]["best"]["rouge1"] == 100


def test_quartiles_are_ordered_by_edu_count():
    documents = [
        Document("a", TEXT, reference="aa bb", edus=EDUS[:count], candidates=[Candidate(text)])
        for count, text in [(3, "zz"), (1, "aa bb"), (4, "aa bb"), (2, "aa zz")]
    ]
    assert analyze_documents(*documents)["quartiles"] == {
        "edus": [1, 2, 3, 4],
        "rouge1": [100, 50, 0, 100],
    }
