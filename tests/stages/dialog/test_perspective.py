import pytest

from pga import DialogSummarizer, PgaError
from pga.config.settings import DialogSettings
from pga.core.document import PERSPECTIVES, Candidate, Label
from pga.evaluation.results import aggregate_metrics, compare_systems
from pga.evaluation.suite import build_metrics
from pga.metrics.base import compute_metrics
from pga.pipeline.in_process_runner import InProcessRunner
from pga.pipeline.run_stages import run_stages
from pga.recipes.dialog import build_model_pipeline
from pga.stages.dialog.indirect_speech import IndirectSpeech
from tests import chats, tiny

TURNS = [("user", "Hi"), ("Customer", "Customer service lost my bag"), ("agent", "@7 Sorry!")]


def test_heuristics_extract_summaries_without_a_model():
    dialogs = [TURNS, [{"speaker": "user", "text": "Hi"}], []]
    both_speakers, customer_only, empty = DialogSummarizer().summarize(dialogs)
    assert both_speakers.customer == "The customer asks: Customer service lost my bag."
    assert both_speakers.agent == "The agent answers: Sorry!"
    assert both_speakers.summary == f"{both_speakers.customer} {both_speakers.agent}"
    assert customer_only.summary == "The customer asks: Hi."
    assert customer_only.agent is None
    assert empty.error

    [unprefixed] = DialogSummarizer(prefix=False).summarize([TURNS])
    assert unprefixed.agent == "@7 Sorry!"


@pytest.mark.parametrize("dialogs", [[[("bot", "Hi")]], TURNS], ids=["unknown_speaker", "flat"])
def test_invalid_dialogs_are_rejected(dialogs):
    with pytest.raises(PgaError):
        DialogSummarizer().summarize(dialogs)


@pytest.mark.parametrize(
    ("text", "expected_prefix"),
    [
        ("Customer wants it.", ""),
        ("the agent's sorry.", ""),
        ("Customer care is bad.", "The agent answers: "),
    ],
)
def test_prefix_is_added_only_to_direct_speech(text, expected_prefix):
    dialog = chats.parse_dialog("a: x")
    dialog.candidates = [Candidate(text, score=0.0, perspective="agent")]
    run_stages([IndirectSpeech()], [dialog], batch_size=1)
    assert dialog.agent == expected_prefix + text
    assert dialog.candidates[0].prefixed == bool(expected_prefix)


@pytest.mark.parametrize("method", ["top-beam", "pga"])
def test_models_summarize_each_perspective_that_has_an_utterance(bart, pegasus, method):
    long_dialog = chats.parse_dialog(
        *(f"{'ca'[index % 2]}: the {word} fell" for index, word in enumerate(tiny.WORDS))
    )
    customer_only = chats.parse_dialog("c: the ferry rose", "a: @12")
    settings = DialogSettings(method=method, candidates=3, precision="fp32")
    pipeline = build_model_pipeline({"customer": bart, "agent": pegasus}, settings)
    InProcessRunner(pipeline).run([long_dialog, customer_only])

    assert long_dialog.truncated
    assert long_dialog.customer
    assert long_dialog.agent
    assert not customer_only.truncated
    assert customer_only.customer
    assert not customer_only.agent
    if method == "pga":
        for perspective in PERSPECTIVES:
            assert_guided_candidates(long_dialog, perspective, expected_count=3)


def assert_guided_candidates(dialog, perspective, expected_count):
    """The candidates are distinct and ranked, and plan only the EDUs of `perspective`."""
    candidates = [
        candidate for candidate in dialog.candidates if candidate.perspective == perspective
    ]
    assert len({candidate.text for candidate in candidates}) == expected_count
    scores = [candidate.score for candidate in candidates]
    assert scores == sorted(scores, reverse=True)
    planned_edus = [dialog.edus[index] for candidate in candidates for index in candidate.plan]
    assert {dialog.turns[edu.sentence].speaker for edu in planned_edus} == {perspective}


def test_dialog_score_is_the_mean_over_references():
    turns = chats.parse_dialog("c: a b", "a: c d").turns
    dialogs = DialogSummarizer(prefix=False).summarize([turns, turns])
    dialogs[0].labels = [Label("a b", "c d"), Label("a x", "y z")]
    dialogs[1].labels = [Label("a b", None)]
    metrics = build_metrics(perl=False, bertscore=False, dialogs=True)
    values_by_key = dict(enumerate(compute_metrics(metrics, dialogs)))

    results = aggregate_metrics(values_by_key, metrics)
    assert results["customer_rouge1"] == pytest.approx((75 + 100) / 2)
    assert results["agent_rouge1"] == pytest.approx(50)
    assert results["intervals"]["agent_rouge1"] == pytest.approx([50, 50])
    assert results["rouge1"] == pytest.approx(((100 + 25) / 2 + 200 / 3) / 2)
    comparison = compare_systems(values_by_key, values_by_key, results["intervals"])
    assert comparison["agent_rouge1"]["score"] == 50
