"""Trains one of the models that summarize articles."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from pga.config.training_settings import TrainingSettings
from pga.core.errors import ErrorCode, PgaError
from pga.core.progress import Reporter
from pga.readers.corpus import Corpus
from pga.readers.materialized_corpus import MaterializedCorpus

_DEFAULT_REQUIRED_FIELDS = ("reference",)
_REQUIRED_FIELDS_BY_PART = {"segmenter": ("edus",), "reranker": ("reference", "candidates")}


@dataclass(frozen=True)
class TrainingResult:
    output_url: str
    step_count: int
    best_step: int
    validation_scores: dict[str, float]  # at `best_step`


def train_model(
    corpus: Corpus, settings: TrainingSettings, output: str, reporter: Reporter
) -> TrainingResult:
    """Start or resume the training in `output`. If it is finished, only return its result."""
    config = settings.build_config(corpus.dataset)
    corpus = replace(
        corpus,
        required_fields=_REQUIRED_FIELDS_BY_PART.get(settings.part, _DEFAULT_REQUIRED_FIELDS),
        with_edus=not settings.segmenter,
        default_split="train",
    )
    with ExitStack() as stack:
        materialized_corpus = stack.enter_context(corpus.materialize())
        materialized_validation = None
        if settings.validation:
            validation_corpus = _build_validation_corpus(corpus, settings, config.validation_size)
            materialized_validation = stack.enter_context(validation_corpus.materialize())
            _check_validation_differs(materialized_corpus, materialized_validation)
        _report_notes(materialized_corpus, materialized_validation, reporter)

        # These import torch, which takes seconds, so an invalid input is reported before them.
        from pga.hub.resolver import pin_model_revisions
        from pga.runs.run import Run
        from pga.training.corpus_plan import CorpusTrainingPlan
        from pga.training.run_training import run_training
        from pga.training.tasks.registry import TASK_CLASSES

        stack.enter_context(pin_model_revisions(Run(output).read_settings()))
        plan = CorpusTrainingPlan(
            task=TASK_CLASSES[settings.task_name](config, settings.precision, materialized_corpus),
            corpus=materialized_corpus,
            validation_corpus=materialized_validation,
            output_url=output,
            settings=settings,
        )
        record = run_training(plan, reporter)
    return TrainingResult(
        output_url=plan.output.url,
        step_count=record["steps"],
        best_step=record["best_step"],
        validation_scores=record["validation"],
    )


def _build_validation_corpus(corpus: Corpus, settings: TrainingSettings, max_rows: int) -> Corpus:
    """Return a corpus with the columns and requirements of `corpus`."""
    return replace(
        corpus,
        input=settings.validation,
        dataset=None,
        split=settings.validation_split,
        limit=max_rows,
        default_split="validation",
        split_setting="validation_split",
    )


def _check_validation_differs(
    corpus: MaterializedCorpus, validation_corpus: MaterializedCorpus
) -> None:
    [first_document] = corpus.read_documents(range(1))
    [first_validation_document] = validation_corpus.read_documents(range(1))
    if first_document.text and first_document.text == first_validation_document.text:
        raise PgaError(
            "`validation` starts with the same text as the input. Use other rows.",
            ErrorCode.INVALID_INPUT,
        )


def _report_notes(
    corpus: MaterializedCorpus, validation_corpus: MaterializedCorpus | None, reporter: Reporter
) -> None:
    notes = list(corpus.notes)
    if validation_corpus is not None:
        notes.extend(validation_corpus.notes)
    if corpus.failed_count:
        notes.append(
            f"Rows that cannot be used: {corpus.failed_count:,} of {corpus.document_count:,}"
        )
    for note in notes:
        reporter.notify(note)
