"""The base class of the stages that decode from the whole document, without a plan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pga.core.document import Candidate, Document
from pga.core.hashing import derive_seed
from pga.engine.request import BatchLimits
from pga.engine.search.base import Hypothesis
from pga.models.generation_params import GenerationParams
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.stage import Stage, StageResources
from pga.stages.abstractor import mark_non_finite
from pga.stages.cached_features import encode_documents

# One of the engine's search methods, with the arguments that are particular to it bound.
SearchFunction = Callable[..., list[list[Hypothesis]]]


@dataclass
class UnguidedDecoder(Stage):
    """`get_config` omits `params`: several stages share them, so `Pipeline.options` has them."""

    model: Seq2SeqModel
    params: GenerationParams
    num_sequences: int  # per document: samples, beams or beam groups
    seed: int

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=0.42, models=(self.model,))

    def _generate_candidates(
        self, documents: list[Document], cache: BatchCache, search: SearchFunction, seed_salt: str
    ) -> Iterator[tuple[Document, list[Candidate]]]:
        """`seed_salt` keeps sampled candidates independent of the samples that score them."""
        encodings = encode_documents(self.model, documents, cache)
        requests = (
            self.params.build_request(
                encoding.get_truncated_output(document),
                seed=derive_seed(self.seed, document.id, seed_salt),
            )
            for document, encoding in zip(documents, encodings, strict=True)
        )
        limits = BatchLimits(
            request_count=len(documents),
            max_source_length=max(
                len(encoding.encoder_output.last_hidden_state) for encoding in encodings
            ),
            max_length=self.params.max_length,
        )
        results = search(requests, limits, no_repeat_ngram_size=self.params.no_repeat_ngram_size)

        tokenizer = self.model.tokenizer
        for document, hypotheses in zip(documents, results, strict=True):
            if not hypotheses:
                mark_non_finite(document)
            candidates = [
                Candidate(tokenizer.decode(hypothesis.tokens), score=hypothesis.score, beam=index)
                for index, hypothesis in enumerate(hypotheses)
            ]
            yield document, candidates
