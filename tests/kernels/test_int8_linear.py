from functools import reduce

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pga.kernels.cpu.avx2 import Avx2Linear
from pga.kernels.cpu.avx512 import Avx512Linear
from pga.kernels.cpu.onednn import OneDnnLinear
from pga.kernels.device import cpu_supports
from pga.kernels.packing import CalibrationData

pytestmark = pytest.mark.skipif(not cpu_supports("avx2"), reason="no AVX2")
requires_vnni = pytest.mark.skipif(not cpu_supports("avx512_vnni"), reason="no AVX-512 VNNI")


def invert_hadamard_transform(rows):
    """Return the matrix that an int8 layer's Hadamard transform maps to `rows`."""
    hadamard_2x2 = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    hadamard_64x64 = reduce(torch.kron, [hadamard_2x2] * 6) / 8
    return (rows.view(-1, 64) @ hadamard_64x64).view_as(rows)


@given(
    row_count=st.integers(1, 70),
    in_features=st.sampled_from([64, 128, 192]),
    density=st.sampled_from([0.02, 0.1, 0.3, 1.0]),
    mixed_signs=st.booleans(),
    seed=st.integers(0, 100),
)
def test_avx2_linear_int16_sums_never_overflow(row_count, in_features, density, mixed_signs, seed):
    """The sums are largest when a row of activations equals a row of the weights."""
    torch.manual_seed(seed)
    weight = (torch.rand(128, in_features) < density).float()
    bias = torch.randn(128)
    weight *= torch.randn(weight.shape if mixed_signs else (128, 1)).sign()
    weight = invert_hadamard_transform(weight)
    x = weight[:row_count]

    output = Avx2Linear(weight, bias, torch.float32, calibration=None)(x)

    errors = (output - bias - x @ weight.T).abs()
    norms = weight.norm(dim=1)
    assert (errors <= 0.03 * norms[:row_count, None] * norms + 1e-4).all()


def test_onednn_linear_matches_fp32():
    torch.manual_seed(0)
    weight = torch.randn(64, 128)
    bias = torch.randn(64)
    x = torch.randn(5, 128)
    # With one weight of each pair at zero, oneDNN cannot overflow on a CPU without VNNI.
    weight[:, 1::2] = 0
    weight = invert_hadamard_transform(weight)

    output = OneDnnLinear(weight, bias, torch.float32, calibration=None)(x)

    torch.testing.assert_close(output, x @ weight.T + bias, rtol=0, atol=0.4)


@requires_vnni
@pytest.mark.parametrize(("row_count", "in_features"), [(1, 64), (7, 192), (140, 4096)])
def test_avx512_linear_matches_onednn(row_count, in_features):
    torch.manual_seed(0)
    weight = torch.randn(192, in_features)
    bias = torch.randn(192)
    x = torch.randn(row_count, in_features)
    expected = OneDnnLinear(weight, bias, torch.float32, calibration=None)(x)

    for dtype, tolerance in [(torch.float32, 1e-5), (torch.bfloat16, 4e-3)]:
        output = Avx512Linear(weight, bias, dtype, calibration=None)(x).float()
        torch.testing.assert_close(output, expected, rtol=tolerance, atol=1e-4)


@pytest.mark.parametrize(
    "linear_class", [Avx2Linear, pytest.param(Avx512Linear, marks=requires_vnni)]
)
def test_packed_linear_round_trips_through_torch_save(linear_class, tmp_path):
    torch.manual_seed(0)
    x = torch.randn(5, 128)
    calibration = CalibrationData(inputs=x, center=x[0])
    linear = linear_class(torch.randn(64, 128), torch.randn(64), torch.float32, calibration)

    torch.save(linear, tmp_path / "linear.pt")
    loaded_linear = torch.load(tmp_path / "linear.pt", weights_only=False)

    assert torch.equal(loaded_linear(x), linear(x))
