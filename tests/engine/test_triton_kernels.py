"""The Triton kernels of the CUDA graph mode. Without a GPU, Triton uses its interpreter."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from tests.engine.harness import TRITON_DEVICE, parametrize_triton_dtypes

pytest.importorskip("triton")
from pga.kernels.triton import normalization


@parametrize_triton_dtypes
@pytest.mark.parametrize("hidden_size", [24, 1024])
def test_fused_add_layer_norm_matches_torch(hidden_size, dtype, tolerance):
    torch.manual_seed(0)
    values = (1 + torch.randn(3, 3, hidden_size, device=TRITON_DEVICE) / 3).to(dtype)
    hidden_states, residual, parameters = values
    weight, bias, _ = parameters
    expected = F.layer_norm(
        hidden_states.float() + residual, [hidden_size], weight.float(), bias.float()
    )

    output = normalization.fused_add_layer_norm(hidden_states, residual, weight, bias)

    assert (output - expected).abs().max() < tolerance


@pytest.mark.parametrize("vocab_size", [64, 9000])
def test_logsumexp_matches_torch(vocab_size):
    torch.manual_seed(0)
    logits = 50 * torch.randn(3, vocab_size, device=TRITON_DEVICE)
    logits[:, -9:] = -torch.inf
    torch.testing.assert_close(normalization.logsumexp(logits), logits.logsumexp(1, keepdim=True))


def test_attention_kernel_compiles_for_h100_tensor_cores(tmp_path):
    """The interpreter accepts code that the compiler rejects."""
    script = """
import triton
from triton.backends.compiler import GPUTarget
from pga.kernels.triton.attention import decode_attention_kernel as kernel
types = dict.fromkeys(["queries_ptr", "keys_ptr", "values_ptr", "output_ptr"], "*bf16")
types |= dict.fromkeys(["kv_lengths_ptr", "cache_indirection_ptr", "block_slots_ptr"], "*i64")
types |= {"bias_ptr": "*fp32", "softmax_scale": "fp32"}
for omitted_arguments in (["bias_ptr", "block_slots_ptr"], ["cache_indirection_ptr"]):
    constants = {"BEAM_WIDTH": 4, "NUM_HEADS": 16, "HEAD_DIM": 64}
    constants |= {"BLOCK_M": 16, "BLOCK_N": 64, "DOT_PRECISION": "tf32"}
    constants |= dict.fromkeys(omitted_arguments)
    signature = {
        name: "constexpr" if name in constants else types.get(name, "i32")
        for name in kernel.arg_names
    }
    source = triton.compiler.ASTSource(kernel, signature, constants)
    print("mma" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"])
"""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert output.split() == [b"True", b"True"]
