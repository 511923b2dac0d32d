"""Predicts a job's truncation and chat usage with tokenizers only, without running a model."""

import math
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from pga.core.document import Document, Edu
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.pipeline import Pipeline
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.chat_abstractor import ChatAbstractor
from pga.stages.exemplars import Exemplars
from pga.stages.segmenter import Segmenter

_MAX_SAMPLED_DOCUMENTS = 200
# EDUs and plans of typical sizes substitute for the segmenter's and the planner's.
_TOKENS_PER_EDU = 14
_EDUS_PER_PLAN = 7


class TruncationCount(NamedTuple):
    document_count: int
    # Markers also take tokens, and their number is unknown until the segmenter has run.
    is_lower_bound: bool


class ChatEstimate(NamedTuple):
    url: str
    model_name: str
    request_count: int
    prompt_tokens: int  # as the segmenter's tokenizer counts them
    max_completion_tokens: int


def count_truncated_documents(
    pipeline: Pipeline, corpus: MaterializedCorpus
) -> TruncationCount | None:
    """Return None if the pipeline has no segmenter."""
    segmenter = pipeline.find_stage(Segmenter)
    if segmenter is None:
        return None
    document_count = sum(
        segmenter.count_truncated([document for document in batch if not document.error])
        for batch in corpus.iter_batches()
    )
    is_lower_bound = any(budget.marked for budget in segmenter.budgets)
    return TruncationCount(document_count, is_lower_bound)


def estimate_chat_usage(pipeline: Pipeline, corpus: MaterializedCorpus) -> ChatEstimate | None:
    """Extrapolate from a sample, with no request. Return None if there is no chat model."""
    abstractor = pipeline.find_stage(ChatAbstractor)
    exemplars = pipeline.find_stage(Exemplars)
    if abstractor is None or exemplars is None:
        return None
    model = exemplars.segmenter.head.backbone

    prompts = []
    request_counts = []
    for document in _sample_documents(corpus):
        target = _add_placeholder_plan(document, model)
        target_exemplars = [
            _add_placeholder_plan(exemplar, model) for exemplar in exemplars.draw_exemplars(target)
        ]
        prompts.append(abstractor.prompt.render(target, target.oracle, target_exemplars))
        request_counts.append(len(document.plans) or abstractor.candidate_count)
    prompt_token_ids = model.tokenizer.encode_batch(prompts)
    token_counts = [
        len(token_ids) * request_count
        for token_ids, request_count in zip(prompt_token_ids, request_counts, strict=True)
    ]

    valid_count = corpus.document_count - corpus.failed_count
    total_request_count = round(fmean(request_counts) * valid_count)
    return ChatEstimate(
        url=abstractor.service.url,
        model_name=abstractor.service.model_name,
        request_count=total_request_count,
        prompt_tokens=round(fmean(token_counts) * valid_count),
        max_completion_tokens=total_request_count * abstractor.max_tokens,
    )


def _sample_documents(corpus: MaterializedCorpus) -> list[Document]:
    """Return evenly spaced valid documents, or the first valid one if all of those have failed."""
    stride = math.ceil(corpus.document_count / _MAX_SAMPLED_DOCUMENTS)
    documents = [
        document
        for index in range(0, corpus.document_count, stride)
        for document in corpus.read_documents(range(index, index + 1))
        if not document.error
    ]
    if documents:
        return documents
    all_documents = (document for batch in corpus.iter_batches() for document in batch)
    return [next(document for document in all_documents if not document.error)]


def _add_placeholder_plan(document: Document, model: Seq2SeqModel) -> Document:
    """Return a copy with EDUs of equal length, whose oracle plan is its first EDUs."""
    tokens = model.tokenizer.encode(document.truncated_text, model.source_limit)
    starts = [0, *tokens.start_offsets[_TOKENS_PER_EDU::_TOKENS_PER_EDU].tolist()]
    ends = [*starts[1:], tokens.end_offset]
    edus = [Edu(start, end, sentence=0) for start, end in zip(starts, ends, strict=True)]
    return replace(document, edus=edus, oracle=tuple(range(min(_EDUS_PER_PLAN, len(edus)))))
