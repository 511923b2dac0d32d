"""The stage that samples summaries, which steer plans and serve as pseudo-references."""

from functools import partial

from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.models.generation_params import EPSILON_CUTOFF
from pga.pipeline.batch_cache import BatchCache
from pga.stages.unguided_decoding import UnguidedDecoder


class Sampler(UnguidedDecoder):
    """Sets `Document.samples` by epsilon sampling."""

    name = "Sampler"

    def get_config(self) -> JsonObject:
        return {"seed": self.seed, "samples": self.num_sequences}

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        search = partial(
            self.model.engine.sample,
            num_samples=self.num_sequences,
            epsilon_cutoff=EPSILON_CUTOFF,
            repeatable_token_ids=self.model.tokenizer.word_continuation_ids,
        )
        for document, samples in self._generate_candidates(documents, cache, search, "samples"):
            document.samples = [sample.text for sample in samples]
