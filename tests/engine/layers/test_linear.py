import torch

from pga.engine.layers.linear import create_linear
from pga.kernels.packing import CalibrationData
from tests.engine.harness import CPU, requires_int8

pytestmark = requires_int8


def create_int8_linear(weight, bias, calibration=None):
    return create_linear(weight, bias, "int8", CPU, calibration=calibration, fp32_output=True)


def compute_relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def test_calibrated_int8_tolerates_outlier_channels_and_is_batch_invariant():
    torch.manual_seed(0)
    weight = torch.randn(128, 256)
    bias = torch.randn(128)
    inputs = torch.randn(90, 256)
    inputs[:, 7] = 200 + 20 * inputs[:, 7]
    weight[:, 7] /= 20
    test_inputs = inputs[50:]
    expected = test_inputs @ weight.T + bias

    calibrated = create_int8_linear(weight, bias, CalibrationData(inputs[:50], center=inputs[0]))
    uncalibrated = create_int8_linear(weight, bias)

    assert compute_relative_error(calibrated(test_inputs), expected) < 0.02
    assert compute_relative_error(uncalibrated(test_inputs), expected) > 0.08
    assert torch.equal(calibrated(inputs)[3:5], calibrated(inputs[3:5]))
    # The layer is exact at the center.
    center = inputs[:1]
    torch.testing.assert_close(calibrated(center), center @ weight.T + bias, rtol=0, atol=1e-3)


def test_int8_preserves_small_inputs_next_to_one_outlier():
    torch.manual_seed(0)
    weight = torch.randn(64, 256)
    inputs = torch.randn(20, 256)
    inputs[:, 9] = 60
    weight[:, 9] = 0

    outputs = create_int8_linear(weight, torch.zeros(64))(inputs)

    # Rounding to multiples of 60 / 127 would give an error of 14%.
    assert compute_relative_error(outputs, inputs @ weight.T) < 0.07
