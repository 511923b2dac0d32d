"""The measurements that read real articles, and so need all of pga's dependencies."""

from statistics import fmean

from benchmarks.speed.machine import get_peak_memory, get_synchronized_time
from benchmarks.speed.systems import PGA
from benchmarks.speed.trials import divide_values
from benchmarks.speed.workload import PLAN_COUNT, Workload
from pga import Summarizer
from pga.config.settings import GenerationSettings
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.kernels.device import get_default_device
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.run_stages import run_stages
from pga.readers.corpus import Corpus
from pga.recipes.generate import build_generate_pipeline
from pga.text.edus import get_token_boundaries, insert_markers
from pga.text.oracle import MAX_PLAN_EDUS

# bart-large-cnn has no marker tokens, so two tokens that it never uses replace them.
_SUBSTITUTE_MARKER_IDS = [50261, 50262]
_WARM_UP_CHARACTERS = 200


def read_articles(input: str, count: int) -> list[Document]:
    documents = list(Corpus(input, limit=count).iter_documents())
    for document in documents:
        if document.error:
            raise PgaError(
                f"{document.id}: {document.error}. Remove it, so that all systems are comparable.",
                ErrorCode.INVALID_INPUT,
            )
    return documents


def build_real_workloads(input: str, marked_count: int, plain_count: int) -> list[Workload]:
    """Return the first articles marked with each of the shipped planner's plans, and unmarked."""
    pipeline = build_generate_pipeline(
        GenerationSettings(candidates=PLAN_COUNT, samples=0, grounding="off")
    )
    segmenter, planner, *_ = pipeline.stages
    [model] = planner.get_resources().models
    assert isinstance(model, Seq2SeqModel)
    tokenizer = model.tokenizer
    documents = read_articles(input, max(marked_count, plain_count))
    plain_sources = [
        tokenizer.add_special_tokens(tokenizer.encode(document.text, model.max_positions).ids)
        for document in documents[:plain_count]
    ]

    run_stages([segmenter, planner], documents[:marked_count], batch_size=1)
    marked_sources = []
    for document in documents[:marked_count]:
        tokens = tokenizer.encode(document.truncated_text, model.max_positions - 2 * MAX_PLAN_EDUS)
        boundaries = get_token_boundaries(document.edus, tokens).tolist()
        for plan in document.plans[:PLAN_COUNT]:
            marked_ids = insert_markers(tokens.ids, boundaries, plan.edus, _SUBSTITUTE_MARKER_IDS)
            marked_sources.append(tokenizer.add_special_tokens(marked_ids))
    return [Workload("marked", marked_sources, PLAN_COUNT), Workload("top-beam", plain_sources, 1)]


def time_recipe(name: str, method: str, input: str, count: int, stride: int = 1) -> JsonObject:
    """Time the whole pipeline in this process, on one article in `stride`."""
    documents = read_articles(input, count)[::stride]
    summarizer = Summarizer(method=method)
    summarizer.summarize(documents[0].text[:_WARM_UP_CHARACTERS])
    pipeline = summarizer.pipeline
    batch_size = pipeline.get_batch_size(get_default_device().type)

    start_time = get_synchronized_time()
    stage_seconds = run_stages(pipeline.stages, documents, batch_size)
    seconds = get_synchronized_time() - start_time

    [model] = pipeline.stages[0].get_resources().models
    assert isinstance(model, Seq2SeqModel)
    tokenizer = model.tokenizer
    texts = [candidate.text for document in documents for candidate in document.candidates]
    lengths = [len(tokenizer.add_special_tokens(ids)) for ids in tokenizer.encode_batch(texts)]
    return {
        "workload": name,
        "system": PGA,
        "precision": pipeline.models.precision,
        "batch_size": batch_size,
        "documents_per_second": len(documents) / seconds,
        "summaries": len(texts),
        "tokens_per_summary": fmean(lengths),
        **get_peak_memory(),
        "stage_seconds_per_document": divide_values(stage_seconds, len(documents)),
    }
