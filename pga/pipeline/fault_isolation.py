"""Runs stages so that a bad document fails individually and a job-wide error stops the job."""

import logging
import pickle
from collections import Counter
from collections.abc import Sequence

import torch

from pga.core.document import PERSPECTIVES, Candidate, Document, Edu, Plan, Turn
from pga.core.errors import ErrorCode, PgaError, log_and_describe_exception
from pga.pipeline.run_stages import CostCallback, run_stages
from pga.pipeline.stage import Stage

logger = logging.getLogger(__name__)

# After this many consecutive failures, the stages are tested on a known-good document.
PROBE_AFTER_FAILURES = 8
# After this many, the job aborts even if that document succeeded.
MAX_CONSECUTIVE_FAILURES = 300

# No single document causes these, so they are never attributed to one.
_JOB_LEVEL_ERRORS = (PgaError, OSError, torch.AcceleratorError)
_PROBE_TEXT = "The ferry carried the farmers over the river. The town paid for it, the board said."


class FaultIsolator:
    """Bisects a batch that raises until the documents that cause the exception are found."""

    def __init__(
        self,
        stages: Sequence[Stage],
        batch_size: int,
        *,
        receives_raw_documents: bool = True,
        abort_on_repeated_failures: bool = True,
    ) -> None:
        """`receives_raw_documents` is False if earlier stages run in another process."""
        self._stages = stages
        self._batch_size = batch_size
        self._receives_raw_documents = receives_raw_documents
        self._abort_on_repeated_failures = abort_on_repeated_failures
        self._consecutive_failures = 0
        # The state of the current call to `run`.
        self._seconds = Counter[str]()
        self._completed_cost = 0.0
        self._on_total_cost: CostCallback | None = None

    def run(
        self, documents: Sequence[Document], on_total_cost: CostCallback | None = None
    ) -> dict[str, float]:
        """Process `documents` in place, and return the seconds spent by stage name.

        `on_total_cost` receives the relative cost completed so far in this call.
        """
        self._seconds = Counter[str]()
        self._completed_cost = 0.0
        self._on_total_cost = on_total_cost

        active_documents = [document for document in documents if not document.error]
        for start in range(0, len(active_documents), self._batch_size):
            self._run_or_bisect(active_documents[start : start + self._batch_size])

        # A model with NaN logits raises nothing, but fails every document in the same way.
        error_codes = {document.error_code for document in active_documents}
        if len(active_documents) >= PROBE_AFTER_FAILURES and error_codes == {ErrorCode.NON_FINITE}:
            self._abort_if_enabled(len(active_documents), str(active_documents[-1].error))
        return dict(self._seconds)

    def _run_or_bisect(self, batch: list[Document]) -> None:
        snapshot = pickle.dumps(batch)
        cost_before = self._completed_cost
        try:
            self._seconds.update(run_stages(self._stages, batch, len(batch), self._add_cost))
        except _JOB_LEVEL_ERRORS:
            raise
        except Exception as error:
            self._completed_cost = cost_before
            for document, original in zip(batch, pickle.loads(snapshot), strict=True):
                document.update_from(original)
            if len(batch) == 1:
                self._record_failure(batch[0], log_and_describe_exception(error))
                return
            logger.warning("Bisecting a batch of %d documents after %s", len(batch), repr(error))
        else:
            self._consecutive_failures = 0
            return

        # Outside the handler, where the traceback no longer keeps the batch's tensors alive.
        middle = len(batch) // 2
        self._run_or_bisect(batch[:middle])
        self._run_or_bisect(batch[middle:])

    def _add_cost(self, cost: float) -> None:
        self._completed_cost += cost
        if self._on_total_cost:
            self._on_total_cost(self._completed_cost)

    def _record_failure(self, document: Document, reason: str) -> None:
        logger.warning("Document %r failed: %s", document.id, reason)
        document.mark_failed(reason, ErrorCode.UNEXPECTED)
        self._consecutive_failures += 1
        if not self._abort_on_repeated_failures:
            return
        should_probe = self._consecutive_failures == PROBE_AFTER_FAILURES
        stages_are_broken = should_probe and not self._run_probe_document()
        if stages_are_broken or self._consecutive_failures >= MAX_CONSECUTIVE_FAILURES:
            self._abort_if_enabled(self._consecutive_failures, reason)

    def _run_probe_document(self) -> bool:
        """Return whether a known-good document succeeds.

        Near-duplicates can fail consecutively, but only a broken stage fails this document too.
        """
        document = Document(
            "probe",
            _PROBE_TEXT,
            reference=_PROBE_TEXT,
            candidates=[Candidate(text, (0,), 0.0) for text in (_PROBE_TEXT, _PROBE_TEXT[:20])],
            turns=[Turn(perspective, _PROBE_TEXT) for perspective in PERSPECTIVES],
        )
        if not self._receives_raw_documents:
            document.edus = [Edu(0, len(_PROBE_TEXT), 0)]
            document.plans = [Plan((0,), 0.0)]
        try:
            run_stages(self._stages, [document], batch_size=1)
        except Exception:
            logger.exception("The known-good probe document failed too")
            return False
        return True

    def _abort_if_enabled(self, failure_count: int, reason: str) -> None:
        if self._abort_on_repeated_failures:
            raise PgaError(
                f"Aborting after {failure_count} consecutive document failures. "
                f"Last error: {reason}. Rerun the command to resume.",
                ErrorCode.TOO_MANY_FAILURES,
            )
