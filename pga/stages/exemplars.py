"""The few-shot examples in a chat model's prompt, which do not depend on the method."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pga.config.presets import DATASET_PRESETS
from pga.core.document import Document
from pga.core.hashing import derive_seed, hash_values
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.run_stages import run_stages
from pga.pipeline.stage import Stage, StageResources
from pga.readers.corpus import Corpus
from pga.stages.oracle import Oracle
from pga.stages.segmenter import Segmenter

_EXEMPLARS_PER_PROMPT = 3
_MAX_ROWS_READ = 2000
_POOL_SIZE = 64
# The shortest articles are stubs. One that is not this many times as long as its reference is
# used only if the pool would otherwise be too small.
_MIN_COMPRESSION_RATIO = 3
# Two texts count as the same article if they start with this many identical words.
_COMPARED_WORD_COUNT = 30


def read_exemplar_pool(source: str | None) -> list[Document]:
    """Return the shortest of the first training articles of `source`.

    `source` is a preset's name or an input location. None selects the bundled sample data set.
    """
    make_corpus = partial(
        Corpus,
        limit=_MAX_ROWS_READ,
        required_fields=("reference",),
        with_edus=True,
        default_split="train",
        split_setting="llm_exemplars",
    )
    if not source:
        corpus = make_corpus(dataset="sample")
    elif source in DATASET_PRESETS:
        corpus = make_corpus(dataset=source, split="train")
    else:
        corpus = make_corpus(input=source)
    documents = [document for document in corpus.iter_documents() if not document.error]
    documents.sort(key=lambda document: (_is_stub(document), len(document.text)))
    return documents[:_POOL_SIZE]


def hash_exemplar_pool(pool: Sequence[Document]) -> str:
    """Return the digest that the settings store. Call this before any exemplar is segmented."""
    contents = [(exemplar.text, exemplar.reference, exemplar.edus) for exemplar in pool]
    return f"{hash_values(contents):x}"


def _is_stub(document: Document) -> bool:
    return len(document.text) < _MIN_COMPRESSION_RATIO * len(str(document.reference))


def _get_first_words(text: str) -> list[str]:
    return text.split(maxsplit=_COMPARED_WORD_COUNT)[:_COMPARED_WORD_COUNT]


@dataclass
class Exemplars(Stage):
    """Sets `Document.exemplars`. An article of the pool is segmented when it is first drawn."""

    name = "Exemplars"

    pool: list[Document]
    segmenter: Segmenter
    seed: int

    def get_config(self) -> JsonObject:
        return {"seed": self.seed}

    def get_resources(self) -> StageResources:
        return StageResources(models=self.segmenter.get_resources().models)

    def draw_exemplars(self, document: Document) -> list[Document]:
        """Sample from the pool, excluding the document itself, whose reference would leak."""
        first_words = _get_first_words(document.text)
        eligible_exemplars = [
            exemplar for exemplar in self.pool if _get_first_words(exemplar.text) != first_words
        ]
        rng = random.Random(derive_seed(self.seed, document.id, "exemplars"))
        return rng.sample(eligible_exemplars, min(_EXEMPLARS_PER_PROMPT, len(eligible_exemplars)))

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            exemplars = self.draw_exemplars(document)
            unlabelled_exemplars = [exemplar for exemplar in exemplars if not exemplar.oracle]
            # Individually, so that an exemplar's EDUs do not depend on the others in its batch.
            run_stages([self.segmenter, Oracle()], unlabelled_exemplars, batch_size=1)
            document.exemplars = [replace(exemplar) for exemplar in exemplars if not exemplar.error]
