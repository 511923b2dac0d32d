"""The stage that turns a perspective's summary into indirect speech."""

import re

from pga.core.document import Candidate, Document
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage
from pga.stages.dialog.transcript import clean_utterance

_PREFIX_BY_PERSPECTIVE = {"customer": "The customer asks: ", "agent": "The agent answers: "}
# Matches "The customer wants", but not "Customer: hello" or "Customer service is slow".
_INDIRECT_SPEECH_PATTERN = re.compile(
    r"(the )?(customer|agent)\b(?!:| (service|care|support)\b)", re.IGNORECASE
)


class IndirectSpeech(Stage):
    """Adds a prefix that names the speaker where one is needed, and removes tweet noise."""

    name = "IndirectSpeech"

    def get_config(self) -> JsonObject:
        return {"prefix": True}

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for dialog in documents:
            for candidate in dialog.candidates:
                _rewrite_candidate(candidate)


def _rewrite_candidate(candidate: Candidate) -> None:
    text = clean_utterance(candidate.text)
    # An extracted utterance has no score. It is direct speech, whatever it starts with.
    is_extracted = candidate.score is None and candidate.plan_score is None
    candidate.prefixed = is_extracted or not _INDIRECT_SPEECH_PATTERN.match(text)
    if text[-1:].isalnum():
        text += "."
    if candidate.prefixed:
        text = _PREFIX_BY_PERSPECTIVE[str(candidate.perspective)] + text
    candidate.text = text
