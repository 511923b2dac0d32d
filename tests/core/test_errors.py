import pickle

import pytest

from pga import ErrorCode, PgaError
from pga.core.plugins import load_entry_point


def test_error_code_survives_pickling():
    error = pickle.loads(pickle.dumps(PgaError("No such run.", ErrorCode.NOT_FOUND)))
    assert (str(error), error.code) == ("No such run.", ErrorCode.NOT_FOUND)


def test_a_missing_entry_point_asks_for_a_reinstall():
    with pytest.raises(PgaError, match="Reinstall") as raised:
        load_entry_point("pga.executors", "unregistered")
    assert raised.value.code == ErrorCode.MISSING_DEPENDENCY
