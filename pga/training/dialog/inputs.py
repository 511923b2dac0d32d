"""Reads all the inputs of a dialog training or experiment."""

from collections.abc import Iterable
from dataclasses import replace

from pga.config.training_settings import DialogTrainingSettings
from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.progress import Reporter
from pga.readers.dialog.corpus import DialogCorpus
from pga.training.dialog.splits import DialogSplits


def read_dialog_splits(
    corpus: DialogCorpus,
    settings: DialogTrainingSettings,
    reporter: Reporter,
    *,
    seed: int,
    test: str | None = None,
) -> DialogSplits:
    """Read the dialogs and report how they are used.

    The locations `test`, `settings.validation` and `settings.unlabeled` are read with the columns
    and speakers of `corpus`.
    """
    notes: list[str] = []
    splits = DialogSplits.from_dialogs(
        () if settings.unlabeled_only else corpus.iter_valid_documents(notes),
        validation=_read_held_out_dialogs(corpus, settings.validation, notes),
        test=_read_held_out_dialogs(corpus, test, notes),
        unlabeled=_iter_unlabeled_dialogs(corpus, settings.unlabeled, notes),
        weak_size=settings.weak_size,
        seed=seed,
        notes=notes,
    )
    if corpus.labels:
        corpus.labels.check_unused_labels(notes)
    for note in dict.fromkeys(notes):
        reporter.notify(note)

    if not splits.train and not settings.unlabeled_only:
        raise PgaError(
            f"No training dialog in {corpus.location} has a label. Add `labels`, or pass these "
            "dialogs as `unlabeled` to train on weak labels only.",
            ErrorCode.INVALID_INPUT,
        )
    reporter.notify(
        f"Labelled dialogs: {len(splits.train):,} to train on and {len(splits.validation):,} to "
        f"validate on. For weak labels: {len(splits.weak_pool):,}."
    )
    return splits


def _read_held_out_dialogs(
    corpus: DialogCorpus, location: str | None, notes: list[str]
) -> list[Document]:
    if not location:
        return []
    dialogs = list(replace(corpus, input=location).iter_valid_documents(notes))
    if not any(dialog.labels for dialog in dialogs):
        raise PgaError(
            f"No dialog in {location} has a label to score against. Add labels for its dialogs.",
            ErrorCode.INVALID_INPUT,
        )
    return dialogs


def _iter_unlabeled_dialogs(
    corpus: DialogCorpus, location: str | None, notes: list[str]
) -> Iterable[Document]:
    """For TweetSumm, the default is the other threads of `twcs.csv`, as in the paper."""
    if not location and not corpus.dataset:
        return ()
    unlabeled_corpus = replace(
        corpus, input=location or corpus.input, labels=None, with_tweetsumm=False
    )
    return unlabeled_corpus.iter_valid_documents(notes)
