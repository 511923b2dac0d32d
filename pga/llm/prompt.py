"""Renders a document, a plan and exemplars into the single message that a chat model receives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from pga.core.document import Document, Edu
from pga.core.errors import ErrorCode, PgaError

# Runs store a digest of this file, so any edit to it prevents them from being resumed.
_DEFAULT_TEMPLATE_PATH = Path(__file__).with_name("prompt.jinja")
# A "<" that could open a plan marker, another tag, or a special token such as <|im_end|>.
_TAG_START_PATTERN = re.compile(r"<(?=[^\s\d=<-]|\s*+/?\s*+(?:e|article)\s*>)", re.IGNORECASE)
_ESCAPED_TAG_START = "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"


class TemplateArticle(NamedTuple):
    """The template variable `target`, or one of `exemplars`. User templates rely on these names."""

    article: str
    plan: list[str]  # the text of each planned EDU
    summary: str | None  # None for `target`


@dataclass(frozen=True)
class PromptTemplate:
    source: str  # a Jinja template
    guided: bool  # whether prompts show a plan
    # Whether the plan follows the article instead of being marked in it. A document's prompts then
    # share a prefix, which the server can cache.
    plan_last: bool

    @classmethod
    def from_file(cls, path: str | None, *, guided: bool, plan_last: bool) -> Self:
        """Load and validate the template at `path`, or the default template if `path` is None."""
        try:
            source = Path(path or _DEFAULT_TEMPLATE_PATH).expanduser().read_text("utf-8-sig")
            template = cls(source, guided, plan_last)
            unused_variable = template._find_unused_variable()
        except (OSError, UnicodeDecodeError, TypeError, jinja2.TemplateError) as error:
            raise PgaError(
                f"Cannot use the prompt {path}: {error}. Fix it.", ErrorCode.INVALID_SETTING
            ) from error
        if unused_variable:
            raise PgaError(
                f"The prompt {path} never shows {{{{ {unused_variable} }}}}. Add it.",
                ErrorCode.INVALID_SETTING,
            )
        return template

    def render(self, document: Document, plan: Sequence[int], exemplars: Sequence[Document]) -> str:
        prompt = _compile_template(self.source).render(
            guided=self.guided,
            plan_last=self.plan_last,
            target=self._build_article(document, plan, None),
            exemplars=[
                self._build_article(exemplar, exemplar.oracle, exemplar.reference)
                for exemplar in exemplars
            ],
        )
        return prompt.strip()

    def _find_unused_variable(self) -> str | None:
        """Render sample documents, and return a required variable that has no effect on them."""
        two_edus = Document(
            "", "first second", reference="r", edus=[Edu(0, 6, 0), Edu(6, 12, 0)], oracle=(0,)
        )
        first_edu_prompt = self.render(two_edus, (0,), [two_edus])
        second_edu_prompt = self.render(two_edus, (1,), [two_edus])
        one_edu = Document("", "third", edus=[Edu(0, 5, 0)])
        if one_edu.text not in self.render(one_edu, (0,), []):
            return "target.article"
        if self.guided and first_edu_prompt == second_edu_prompt:
            return "target.plan"
        return None

    def _build_article(
        self, document: Document, plan: Sequence[int], summary: str | None
    ) -> TemplateArticle:
        text = _escape_tags(document.truncated_text)
        edu_texts = [text[edu.start : edu.end] for edu in document.edus] or [text]
        planned_indices = plan if self.guided else ()
        plan_texts = [_collapse_whitespace(edu_texts[index]) for index in planned_indices]
        if not self.plan_last:
            for index in planned_indices:
                edu_texts[index] = _mark_edu(edu_texts[index])
        if summary:
            summary = _collapse_whitespace(_escape_tags(summary))
        return TemplateArticle(_collapse_whitespace("".join(edu_texts)), plan_texts, summary)


@lru_cache(maxsize=8)
def _compile_template(source: str) -> jinja2.Template:
    environment = SandboxedEnvironment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(source)


def _escape_tags(text: str) -> str:
    """The result has the same length as `text`, so EDU offsets stay valid."""
    return _TAG_START_PATTERN.sub(_ESCAPED_TAG_START, text)


def _mark_edu(edu_text: str) -> str:
    content = edu_text.rstrip()
    trailing_whitespace = edu_text[len(content) :]
    return f"<e>{content}</e>{trailing_whitespace}"


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
