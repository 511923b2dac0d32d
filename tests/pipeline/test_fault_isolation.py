import pytest

from pga import ErrorCode, PgaError
from pga.core.document import Candidate, Document
from pga.pipeline.fault_isolation import (
    MAX_CONSECUTIVE_FAILURES,
    PROBE_AFTER_FAILURES,
    FaultIsolator,
)
from pga.pipeline.stage import Stage, StageResources


class ScriptedStage(Stage):
    """Appends a candidate to each document, and then fails as the document's text says."""

    name = "Scripted"

    def __init__(self, error=None, fails_always=False):
        self.error = error or ValueError("bad text")
        self.fails_always = fails_always
        self.processed_ids = []

    def get_resources(self):
        return StageResources(relative_cost=1.0)

    def process_batch(self, documents, cache):
        for document in documents:
            self.processed_ids.append(document.id)
            document.candidates.append(Candidate(document.id))
            if document.text == "overflow":
                document.mark_failed("scores overflowed", ErrorCode.NON_FINITE)
            if document.text == "raise" or self.fails_always:
                raise self.error


def make_documents(*texts):
    return [Document(str(index), text) for index, text in enumerate(texts)]


@pytest.mark.parametrize("bad_indices", [(0,), (6,), (2, 3), (0, 3, 6)])
def test_only_the_documents_that_raise_fail_and_no_partial_result_remains(bad_indices):
    documents = make_documents(*("raise" if index in bad_indices else "ok" for index in range(7)))
    FaultIsolator([ScriptedStage()], batch_size=7).run(documents)
    for index, document in enumerate(documents):
        if index in bad_indices:
            assert document.error == "ValueError: bad text"
            assert (document.error_code, document.candidates) == (ErrorCode.UNEXPECTED, [])
        else:
            assert (document.error, document.candidates) == (None, [Candidate(document.id)])


def test_a_failure_does_not_repeat_other_batches():
    stage = ScriptedStage()
    FaultIsolator([stage], batch_size=2).run(make_documents("ok", "ok", "ok", "raise", "ok"))
    assert stage.processed_ids == ["0", "1", "2", "3", "2", "3", "4"]


def test_a_document_that_has_already_failed_is_skipped():
    stage = ScriptedStage()
    documents = make_documents("raise", "ok")
    documents[0].mark_failed("the text is empty", ErrorCode.INVALID_INPUT)
    FaultIsolator([stage], batch_size=2).run(documents)
    assert stage.processed_ids == ["1"]
    assert documents[0].error == "the text is empty"


@pytest.mark.parametrize("error", [PgaError("no key", ErrorCode.ENDPOINT_ERROR), OSError("disk")])
def test_a_job_level_error_propagates_and_fails_no_document(error):
    documents = make_documents("ok", "raise")
    with pytest.raises(type(error)):
        FaultIsolator([ScriptedStage(error)], batch_size=2).run(documents)
    assert [document.error for document in documents] == [None, None]


def test_a_stage_that_also_fails_the_probe_aborts_the_job():
    documents = make_documents(*["ok"] * 20)
    with pytest.raises(PgaError, match="Last error: ValueError: bad text") as raised:
        FaultIsolator([ScriptedStage(fails_always=True)], batch_size=20).run(documents)
    assert raised.value.code == ErrorCode.TOO_MANY_FAILURES
    assert sum(bool(document.error) for document in documents) == PROBE_AFTER_FAILURES


def test_consecutive_failures_abort_only_at_the_limit_if_the_probe_succeeds():
    isolator = FaultIsolator([ScriptedStage()], batch_size=4)
    failures_below_limit = ["raise"] * (MAX_CONSECUTIVE_FAILURES - 1)
    isolator.run(make_documents(*failures_below_limit, "ok", *failures_below_limit))
    with pytest.raises(PgaError, match=f"after {MAX_CONSECUTIVE_FAILURES} consecutive"):
        isolator.run(make_documents("raise"))


def test_non_finite_scores_abort_only_if_every_document_has_them():
    isolator = FaultIsolator([ScriptedStage()], batch_size=4)
    overflows = ["overflow"] * PROBE_AFTER_FAILURES
    isolator.run(make_documents(*overflows, "ok"))
    with pytest.raises(PgaError, match="scores overflowed"):
        isolator.run(make_documents(*overflows))


@pytest.mark.parametrize(("text", "fails_always"), [("ok", True), ("overflow", False)])
def test_aborting_can_be_disabled(text, fails_always):
    documents = make_documents(*[text] * 20)
    stage = ScriptedStage(fails_always=fails_always)
    FaultIsolator([stage], batch_size=8, abort_on_repeated_failures=False).run(documents)
    assert all(document.error for document in documents)


def test_retried_work_is_counted_once_in_progress():
    first_stage = ScriptedStage()
    first_stage.process_batch = lambda documents, cache: None
    costs = []
    isolator = FaultIsolator([first_stage, ScriptedStage()], batch_size=4)
    seconds = isolator.run(make_documents("raise", "ok", "ok", "ok"), costs.append)
    assert costs[-1] == 2 * 3
    assert list(seconds) == ["Scripted"]
