"""The stage that generates candidates by the baseline methods of Adams et al. (2023)."""

from dataclasses import dataclass
from functools import partial

from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.pipeline.batch_cache import BatchCache
from pga.stages.unguided_decoding import SearchFunction, UnguidedDecoder

_NUCLEUS_TOP_P = 0.92
_DIVERSITY_PENALTY = 1.0


@dataclass
class Baseline(UnguidedDecoder):
    """Generates `num_sequences` candidates. The method "top-beam" keeps only the best of them."""

    name = "Baseline"

    method: str  # top-beam, beam, diverse-beam or nucleus

    def get_config(self) -> JsonObject:
        return {"method": self.method, "seed": self.seed}

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        results = self._generate_candidates(documents, cache, self._select_search(), "candidates")
        for document, candidates in results:
            document.candidates = candidates[:1] if self.method == "top-beam" else candidates

    def _select_search(self) -> SearchFunction:
        engine = self.model.engine
        if self.method == "diverse-beam":
            return partial(
                engine.diverse_beam_search,
                num_beam_groups=self.num_sequences,
                diversity_penalty=_DIVERSITY_PENALTY,
            )
        if self.method == "nucleus":
            return partial(engine.sample, num_samples=self.num_sequences, top_p=_NUCLEUS_TOP_P)
        return partial(
            engine.beam_search,
            num_beams=self.num_sequences,
            length_penalty=self.params.length_penalty,
        )
