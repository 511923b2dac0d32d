"""Hashes that are the same in every process and every release.

Runs and models store these hashes, and random draws are seeded by them, so the serialization
below is part of the stored formats.
"""

import hashlib
from numbers import Integral

from pga.core.document import Edu, Label, Turn

_HASH_BYTES = 7


def hash_values(*values: object) -> int:
    """Return a 56-bit hash of scalars, `Edu`s, `Turn`s, `Label`s, and lists or tuples of them."""
    digest = hashlib.sha256(_serialize(values).encode()).digest()
    return int.from_bytes(digest[:_HASH_BYTES])


def derive_seed(seed: int, *salts: object) -> int:
    """Return a seed for one random draw. Changing a salt changes the generated output."""
    return hash_values(seed, *salts)


def _serialize(value: object) -> str:
    if value is None or type(value) in (str, bytes, bool, float):
        return repr(value)
    if isinstance(value, Integral):
        return repr(int(value))
    if isinstance(value, Edu):
        return f"Edu(start={value.start}, end={value.end}, sentence={value.sentence})"
    if isinstance(value, Turn):
        return f"Turn(speaker={value.speaker!r}, text={value.text!r})"
    if isinstance(value, Label):
        return f"Label(customer={value.customer!r}, agent={value.agent!r})"
    if type(value) is list:
        return f"[{', '.join(map(_serialize, value))}]"
    if type(value) is tuple:
        trailing_comma = "," if len(value) == 1 else ""
        return f"({', '.join(map(_serialize, value))}{trailing_comma})"
    raise TypeError(f"hash_values has no stable serialization for {type(value).__name__}")
