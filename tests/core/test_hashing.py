from typing import NamedTuple

import numpy as np
import pytest

from pga.core.document import Edu, Label, Plan, Turn
from pga.core.hashing import derive_seed, hash_values


# Stored runs and models depend on these exact values.
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((0, "row-1", "samples"), 10561142122824234),
        (("caf\u00e9 'a' \"b\"\n",), 47228277229335206),
        ((b"\x00source", 1.5, True), 62364265768640880),
        (((None, "id"),), 37554484487968956),
        (([(), (1,)],), 5526232137348728),
        (([Turn("customer", "It's late")],), 43673817165331368),
        (([([], [Label("need", None)])],), 51324607125909943),
        (([("text", None, [Edu(0, 4, 0)])],), 6029617708958760),
    ],
)
def test_hashes_match_the_released_ones(values, expected):
    assert hash_values(*values) == expected


def test_a_numpy_integer_seeds_like_a_python_integer():
    assert derive_seed(np.int64(3), "plans") == derive_seed(3, "plans") != derive_seed(4, "plans")


class Point(NamedTuple):
    x: int


@pytest.mark.parametrize("value", [Point(1), Plan((0,), None), {"key": 1}, [object()]])
def test_a_value_without_an_explicit_serialization_is_rejected(value):
    with pytest.raises(TypeError, match="no stable serialization"):
        hash_values(value)
