import pytest
import torch
import torch.nn.functional as F

from pga.training.dropout import FastDropoutMode, compute_attention_with_dropout


def test_attention_dropout_zeroes_expected_fraction_and_rescales():
    torch.manual_seed(0)
    query = torch.randn(3, 99, 8)
    key = torch.randn(3, 101, 8)
    value = torch.eye(101)  # The output then equals the attention weights.
    output = compute_attention_with_dropout(query, key, value, dropout_p=0.1)
    expected = F.scaled_dot_product_attention(query, key, value[None]) / 0.9
    assert (output == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    torch.testing.assert_close(output, expected * (output > 0))


def test_fast_dropout_zeroes_expected_fraction_in_training_only():
    torch.manual_seed(0)
    inputs = torch.rand(201, 201) + 1
    dropout = torch.nn.Dropout(0.3)
    with FastDropoutMode():
        train_output = dropout(inputs)
        eval_output = dropout.eval()(inputs)
    assert (train_output == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    torch.testing.assert_close(train_output, inputs / 0.7 * (train_output > 0))
    assert eval_output.equal(inputs)
