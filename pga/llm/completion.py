"""Extracts the summary from a chat completion, or classifies why it has none."""

import re
from typing import Any

from pga.llm.messages import AnswerError, ChatAnswer

# The finish reasons by which various servers report a complete answer.
_COMPLETE_FINISH_REASONS = {"stop", "eos", "eos_token", "end_turn", "stop_sequence"}
_REASONING_PATTERN = re.compile(r"^.*</think>", re.DOTALL)
# Parts of the prompt's markup that a model may repeat.
_PROMPT_MARKUP_PATTERN = re.compile(r"</?(e|article)>|^\s*Summary:")
_REFUSAL_PATTERN = re.compile(
    r"\W*(As an AI\b|((I.m|I am) (sorry|afraid)|Sorry|I apologi[sz]e|Unfortunately)?[,. ]*(but )?"
    r"(I (can.t|cannot|can not|won.t|will not|don.t|do not)|(I.m|I am) (unable|not able) to)"
    r" (\w+ )?(help|assist|summar|provid|comply|fulfil|do (that|this|so)|write|creat|generat|engag)"
    r"|I (must|have to) decline|(I.m|I am) sorry, but)",
    re.IGNORECASE,
)
# An apparent refusal is a quotation if this many of its first words occur in the prompt.
_QUOTATION_WORD_COUNT = 6


def parse_completion(completion: Any, prompt: str) -> ChatAnswer:
    """Convert an `openai` chat completion that has at least one choice."""
    choice = completion.choices[0]
    text = _extract_text(choice.message)
    error = _classify_error(choice, text, prompt)
    return ChatAnswer(
        text=None if error else text.encode(errors="replace").decode(),
        error=error,
        prompt_tokens=getattr(completion.usage, "prompt_tokens", 0) or 0,
        completion_tokens=getattr(completion.usage, "completion_tokens", 0) or 0,
    )


def _extract_text(message: Any) -> str:
    content = getattr(message, "content", None)
    if not isinstance(content, str):
        return ""
    without_reasoning = _REASONING_PATTERN.sub("", content)
    return _PROMPT_MARKUP_PATTERN.sub("", without_reasoning).strip()


def _classify_error(choice: Any, text: str, prompt: str) -> AnswerError | None:
    if choice.finish_reason == "content_filter" or getattr(choice.message, "refusal", None):
        return AnswerError.REFUSED
    opening_words = " ".join(text.split()[:_QUOTATION_WORD_COUNT])
    if _REFUSAL_PATTERN.match(text) and opening_words not in prompt:
        return AnswerError.REFUSED

    finish_reason = str(choice.finish_reason or "stop").lower()
    if finish_reason not in _COMPLETE_FINISH_REASONS or text.startswith("<think>"):
        return AnswerError.CUT_OFF
    return None if text else AnswerError.EMPTY
