"""Tables of rewards for generating the n-grams of reference sequences."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np
from torch import Tensor

# The fractions of a token's reward for the unigram, the bigram and the trigram that end in it.
_NGRAM_WEIGHTS = (0.25, 0.35, 0.4)
# Larger than any vocabulary.
_HASH_BASE = 1_000_003
# Only trigram hashes wrap around, and their collisions are too rare to matter.
_HASH_MODULUS = 2**48
_OCCURRENCE_BITS = 12

IntegerArray = TypeVar("IntegerArray", Tensor, np.ndarray)


def extend_ngram_hash(ngram_hash: IntegerArray, token: IntegerArray) -> IntegerArray:
    """Return the hash of the n-gram followed by `token`. A unigram's hash is its token id."""
    return ((ngram_hash + 1) * _HASH_BASE + token) % _HASH_MODULUS


def get_reward_key(ngram_hash: IntegerArray, occurrence_index: IntegerArray) -> IntegerArray:
    """Return the key of one occurrence of an n-gram. The first occurrence has index 0."""
    return (ngram_hash << _OCCURRENCE_BITS) + occurrence_index


class Rewards(NamedTuple):
    """The reward for each occurrence of an n-gram, sorted by key.

    Counts are clipped as in ROUGE: a second occurrence matches only a reference that has two.
    """

    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def from_sequences(cls, sequences: Sequence[Sequence[int]], weight: float) -> Self:
        """A token's reward is `weight` if every sequence contains the trigram that ends in it."""
        tables = []
        for sequence in sequences:
            token_ids = np.array(sequence, dtype=np.int64)
            ngram_hashes = token_ids
            for ngram_size, ngram_weight in enumerate(_NGRAM_WEIGHTS, 1):
                sorted_hashes = np.sort(ngram_hashes)
                first_indices = sorted_hashes.searchsorted(sorted_hashes)
                occurrence_indices = np.arange(len(sorted_hashes)) - first_indices
                keys = get_reward_key(sorted_hashes, occurrence_indices)
                tables.append(cls(keys, np.full(len(keys), weight * ngram_weight / len(sequences))))
                ngram_hashes = extend_ngram_hash(ngram_hashes[:-1], token_ids[ngram_size:])
        empty_table = cls(np.empty(0, dtype=np.int64), np.empty(0))
        return empty_table.merge(*tables)

    def merge(self, *others: Self) -> Self:
        """Return a table in which the rewards of equal keys are summed."""
        tables = (self, *others)
        keys = np.concatenate([table.keys for table in tables])
        values = np.concatenate([table.values for table in tables])
        unique_keys, key_indices = np.unique(keys, return_inverse=True)
        return type(self)(unique_keys, np.bincount(key_indices, values))
