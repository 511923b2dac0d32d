"""Has the abstractor decide which of a sentence's allowed deletions are grammatical."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pga.core.document import Document
from pga.core.errors import ErrorCode
from pga.engine.request import NextTokenQuery
from pga.models.generation_params import GenerationParams
from pga.models.seq2seq import Seq2SeqModel
from pga.pipeline.batch_cache import BatchCache
from pga.stages.cached_features import encode_documents
from pga.text.grounding.compressions import CompressibleSentence, Compression
from pga.text.grounding.deletions import apply_deletions
from pga.text.grounding.sentences import SourceSentence, get_source_sentences

_EXCERPT_SHRINK_FACTOR = 0.9


def get_sentences(document: Document, cache: BatchCache) -> list[SourceSentence]:
    return cache.get_or_compute(
        document, "source_sentences", lambda: get_source_sentences(document.text, document.edus)
    )


@dataclass(frozen=True)
class SentenceCompressor:
    """Shared by the grounded planner and abstractor, so that each sentence is scored once."""

    model: Seq2SeqModel
    params: GenerationParams

    @property
    def max_text_tokens(self) -> int:
        """`max_length` also counts the decoder's prefix and the EOS token."""
        return self.params.max_length - len(self.model.tokenizer.prefix_ids) - 2

    def count_tokens(self, sentences: Sequence[str]) -> list[int]:
        """Return each sentence's length at the start of a summary or after a space, if longer."""
        tokenizer = self.model.tokenizer
        at_start = tokenizer.encode_batch(sentences)
        after_space = tokenizer.encode_batch([f" {sentence}" for sentence in sentences])
        return [max(map(len, pair)) for pair in zip(at_start, after_space, strict=True)]

    def compress(
        self, document: Document, sentence_indices: Iterable[int], cache: BatchCache
    ) -> dict[int, list[Compression]]:
        """Return, by sentence index, the compressions that fit `max_length`, the likeliest first.

        A sentence has at most one for each set of EDUs, and may have none.
        """
        cached: dict[int, list[Compression]] = cache.get_or_compute(
            document, ("compressions", self), dict
        )
        sentence_indices = list(sentence_indices)
        source_sentences = get_sentences(document, cache)
        sentences = [
            CompressibleSentence.from_source(document, source_sentences[index], index)
            for index in sentence_indices
            if index not in cached
        ]
        all_probabilities = self._score_deletions(document, sentences, cache)
        for sentence, probabilities in zip(sentences, all_probabilities, strict=True):
            compressions = self._select_fitting(sentence.get_compressions(probabilities))
            cached[sentence.sentence_index] = compressions
            cache.put(document, ("deletions", sentence.sentence_index), (sentence, probabilities))
        return {index: cached[index] for index in sentence_indices}

    def truncate(
        self, document: Document, sentence_index: int, cache: BatchCache
    ) -> list[Compression]:
        """Return at most one shorter form that fits, for when `compress` gives none."""
        self.compress(document, [sentence_index], cache)
        sentence, probabilities = cache.get(document, ("deletions", sentence_index))
        if truncations := self._select_fitting(sentence.get_truncations(probabilities)):
            return truncations[:1]

        character_count = self.model.tokenizer.encode(
            sentence.text, self.params.max_length
        ).end_offset
        while character_count := int(_EXCERPT_SHRINK_FACTOR * character_count):
            if excerpts := self._select_fitting([sentence.get_excerpt(character_count)]):
                return excerpts
        return []

    def mark_too_long(self, document: Document) -> None:
        document.mark_failed(
            f"no sentence can be shortened to `max_length={self.params.max_length}` tokens; "
            "raise it, or use `grounding=off`",
            ErrorCode.INPUT_TOO_LARGE,
        )

    def _select_fitting(self, compressions: list[Compression]) -> list[Compression]:
        token_counts = self.count_tokens([compression.text for compression in compressions])
        compressions_by_edus: dict[tuple[int, ...], Compression] = {}
        for compression, token_count in zip(compressions, token_counts, strict=True):
            if token_count <= self.max_text_tokens:
                compressions_by_edus.setdefault(compression.edus, compression)
        return list(compressions_by_edus.values())

    def _score_deletions(
        self, document: Document, sentences: list[CompressibleSentence], cache: BatchCache
    ) -> list[list[float]]:
        """Return the probability of the first token that each deletion changes.

        That is a full stop for a tail, and the word after it for an aside. So one teacher-forced
        pass over the whole sentences scores all their deletions.
        """
        tokenizer = self.model.tokenizer
        engine = self.model.engine
        prefix_ids = [engine.model.special_tokens.decoder_start_token_id, *tokenizer.prefix_ids]
        sequences: list[list[int]] = []
        queries_by_deletion: dict[tuple[int, int], NextTokenQuery] = {}
        for sentence_number, sentence in enumerate(sentences):
            edited_texts = [apply_deletions(sentence.text, [item]) for item in sentence.deletions]
            token_ids, *all_edited_ids = tokenizer.encode_batch([sentence.text, *edited_texts])
            sequence = [*prefix_ids, *token_ids][: self.params.max_length]
            required_length = 0
            for deletion_number, edited_ids in enumerate(all_edited_ids):
                edited_sequence = [*prefix_ids, *edited_ids]
                position = _find_first_difference(sequence, edited_sequence)
                if position is not None:
                    query = NextTokenQuery(len(sequences), position, edited_sequence[position])
                    queries_by_deletion[sentence_number, deletion_number] = query
                    required_length = max(required_length, position)
            if required_length:
                sequences.append(sequence[:required_length])

        probabilities = [[0.0] * len(sentence.deletions) for sentence in sentences]
        if sequences:
            [encoding] = encode_documents(self.model, [document], cache)
            log_probs = engine.score_next_tokens(
                encoding.get_truncated_output(document), sequences, [*queries_by_deletion.values()]
            )
            for (sentence_number, deletion_number), log_prob in zip(
                queries_by_deletion, log_probs, strict=True
            ):
                if math.isfinite(log_prob):  # Otherwise the sentence stays whole.
                    probabilities[sentence_number][deletion_number] = math.exp(log_prob)
        return probabilities


def _find_first_difference(first: Sequence[int], second: Sequence[int]) -> int | None:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), None)
