"""Divides dialogs into training, validation and test data, and a pool for weak labels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

from pga.core.document import Document
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import hash_values
from pga.core.json_types import JsonObject
from pga.training.dialog.deduplication import remove_held_out_copies
from pga.training.dialog.sampling import sample_dialogs, split_train_validation

_HELD_OUT_SPLITS = ("validation", "test")
# The held-out dialogs are known only after the pool is sampled, so it needs spare dialogs.
_POOL_OVERSAMPLING_FACTOR = 2


@dataclass
class _DialogRouter:
    """Collects the labelled and the held-out dialogs, while the others stream past."""

    train: list[Document] = field(default_factory=list)
    validation: list[Document] = field(default_factory=list)
    test: list[Document] = field(default_factory=list)
    held_out: list[Document] = field(default_factory=list)  # with or without labels

    def collect_labelled(self, dialogs: Iterable[Document]) -> Iterator[Document]:
        """Yield every dialog, and add each labelled one to the list of its split."""
        for dialog in dialogs:
            if dialog.labels:
                self._get_split(dialog.split).append(dialog)
            yield dialog

    def _get_split(self, split: str | None) -> list[Document]:
        if split == "validation":
            return self.validation
        if split == "test":
            return self.test
        return self.train

    def iter_pool_candidates(self, dialogs: Iterable[Document]) -> Iterator[Document]:
        """Yield each distinct dialog that is not held out, without its labels."""
        # Duplicates would be sampled together, and would displace other dialogs.
        seen_digests: set[int] = set()
        for dialog in dialogs:
            if dialog.split in _HELD_OUT_SPLITS:
                self.held_out.append(dialog)
                continue
            digest = hash_values(dialog.turns)
            if digest not in seen_digests:
                seen_digests.add(digest)
                yield Document(dialog.id, "", turns=dialog.turns)


@dataclass(frozen=True)
class DialogSplits:
    """`train`, `validation` and `test` have written labels. `weak_pool` has none."""

    train: list[Document]
    validation: list[Document]
    test: list[Document]
    weak_pool: list[Document]

    @classmethod
    def from_dialogs(
        cls,
        dialogs: Iterable[Document],
        *,
        validation: Sequence[Document] = (),
        test: Sequence[Document] = (),
        unlabeled: Iterable[Document] = (),
        weak_size: int,
        seed: int,
        notes: list[str],
    ) -> Self:
        """Hold out every dialog whose split is validation or test, from whichever input.

        Without validation dialogs, some of the labelled training dialogs are held out instead.
        Messages for the user are appended to `notes`.
        """
        router = _DialogRouter(held_out=[*validation, *test])
        all_dialogs = chain(router.collect_labelled(dialogs), unlabeled)
        weak_pool = sample_dialogs(
            router.iter_pool_candidates(all_dialogs), _POOL_OVERSAMPLING_FACTOR * weak_size, seed
        )
        validation = [dialog for dialog in validation if dialog.labels] or router.validation
        test = [dialog for dialog in test if dialog.labels] or router.test

        train = remove_held_out_copies(router.train, router.held_out)
        if router.train and not train:
            raise PgaError(
                "Every labelled dialog is also held out. Add other dialogs to train on.",
                ErrorCode.INVALID_INPUT,
            )
        copy_count = len(router.train) - len(train)
        if copy_count:
            notes.append(f"Not trained on, as copies of held-out dialogs: {copy_count:,}")
        if train and not validation:
            train, validation = split_train_validation(train, seed)

        weak_pool = remove_held_out_copies(weak_pool, router.held_out + validation)
        return cls(train=train, validation=validation, test=test, weak_pool=weak_pool[:weak_size])

    def to_json(self) -> JsonObject:
        """Return the "input" object of `settings.json`."""
        return {
            "labelled": _describe_dialogs(self.train),
            "validation": _describe_dialogs(self.validation),
            "test": _describe_dialogs(self.test),
            "pool": _describe_dialogs(self.weak_pool),
        }


def _describe_dialogs(dialogs: list[Document]) -> str:
    digest = hash_values([(dialog.turns, dialog.labels) for dialog in dialogs])
    return f"{len(dialogs)} dialogs, {digest:x}"
