"""Reproducibility across compilations. tests/engine/attention checks the kernels' accuracy."""

import os
import subprocess
import sys

import pytest

from pga.kernels.device import cpu_supports

SPARSE_ATTENTION_SCRIPT = """
import torch
from pga.kernels.cpu.sparse_attention import compute_sparse_attention

torch.manual_seed(0)
output = compute_sparse_attention(
    queries=torch.randn(1, 4, 64),
    kv_cache=torch.randn(2, 1, 4, 60, 64),
    active_slots=torch.tensor([0]),
    slot_row_offsets=torch.tensor([0, 1]),
    key_indices=torch.arange(60)[None],
    key_counts=torch.tensor([60]),
    bias=torch.empty(0, 0),
)
print(output.tolist())
"""

INT16_ATTENTION_SCRIPT = """
import numpy as np
import torch
from pga.kernels.cpu.int16_attention import compute_int16_attention, quantize_kv_block

torch.manual_seed(0)
kv_lengths = np.array([70, 5])
kv_cache = torch.empty(2, 2, 1, 80, 64, dtype=torch.int16)
kv_scales = torch.zeros(2, 2, 1)
for block_id, kv_length in enumerate(kv_lengths):
    quantize_kv_block(torch.randn(2, 1, kv_length, 64), block_id, kv_cache, kv_scales)
output = compute_int16_attention(
    queries=torch.randn(75, 1, 64),
    kv_cache=kv_cache,
    kv_scales=kv_scales,
    block_ids=np.arange(2),
    block_row_ends=kv_lengths.cumsum(),
    row_order=np.arange(75),
    row_slots=np.arange(2).repeat(kv_lengths),
    kv_lengths=kv_lengths,
    bias=np.zeros((2, 80 + 64), np.float32),
)
assert output.isfinite().all()
print(output.tolist())
"""


def run_script(script, **environment):
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)


def test_sparse_attention_is_identical_when_compiled_and_when_loaded_from_cache(tmp_path):
    compiled_output = run_script(SPARSE_ATTENTION_SCRIPT, NUMBA_CACHE_DIR=str(tmp_path))
    assert list(tmp_path.rglob("*.nbc"))
    cached_output = run_script(SPARSE_ATTENTION_SCRIPT, NUMBA_CACHE_DIR=str(tmp_path))
    assert cached_output == compiled_output


@pytest.mark.skipif(not cpu_supports("avx512_bw"), reason="no AVX-512")
def test_int16_attention_is_identical_in_avx512_and_avx2(tmp_path):
    avx512_output = run_script(INT16_ATTENTION_SCRIPT)
    avx2_output = run_script(
        INT16_ATTENTION_SCRIPT,
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx2,+fma",
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert avx2_output == avx512_output
