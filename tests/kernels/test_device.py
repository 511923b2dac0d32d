import pytest
import torch

from pga.core.errors import ErrorCode, PgaError
from pga.kernels.device import resolve_precision

CPU = torch.device("cpu")


def test_cpu_without_avx2_defaults_to_fp32_and_rejects_int8(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse2": True})
    assert resolve_precision("auto", CPU) == "fp32"
    with pytest.raises(PgaError, match=r"AVX2.*`precision=fp32`") as error:
        resolve_precision("int8", CPU)
    assert error.value.code == ErrorCode.UNSUPPORTED_HARDWARE
