import pytest
import torch

from pga.engine.attention.int16_cpu import Int16CpuBackend
from pga.engine.attention.metadata import AttentionMetadata
from pga.engine.attention.numba_cpu import NumbaCpuBackend, SparseAttention
from pga.engine.attention.sdpa import PaddedAttention, PerGroupAttention, SdpaBackend
from pga.engine.attention.selector import select_attention_backend
from pga.engine.attention.triton_gpu import TritonBackend
from pga.engine.execution_mode import ExecutionMode
from tests.engine.harness import CPU

DYNAMIC = ExecutionMode.DYNAMIC
STATIC = ExecutionMode.STATIC
CUDA_GRAPH = ExecutionMode.CUDA_GRAPH


@pytest.mark.parametrize(
    ("device", "precision", "head_dim", "execution_mode", "expected_class"),
    [
        ("cpu", "int8", 64, DYNAMIC, Int16CpuBackend),
        ("cpu", "int8", 64, STATIC, Int16CpuBackend),
        ("cpu", "int8", 16, DYNAMIC, SdpaBackend),
        ("cpu", "fp32", 64, DYNAMIC, NumbaCpuBackend),
        ("cpu", "bf16", 64, DYNAMIC, NumbaCpuBackend),
        ("cpu", "fp16", 64, DYNAMIC, SdpaBackend),
        ("cpu", "fp32", 32, DYNAMIC, SdpaBackend),
        ("cpu", "fp32", 64, STATIC, SdpaBackend),
        ("cuda", "bf16", 64, CUDA_GRAPH, TritonBackend),
        ("cuda", "fp32", 16, CUDA_GRAPH, TritonBackend),
        ("cuda", "bf16", 96, CUDA_GRAPH, SdpaBackend),
        ("cuda", "bf16", 64, STATIC, SdpaBackend),
        ("cuda", "bf16", 64, DYNAMIC, SdpaBackend),
    ],
)
def test_selector_returns_the_expected_backend(
    device, precision, head_dim, execution_mode, expected_class
):
    backend = select_attention_backend(torch.device(device), precision, head_dim, execution_mode)
    assert type(backend) is expected_class
    assert backend.execution_mode is execution_mode


def test_selector_falls_back_to_sdpa_without_numba(monkeypatch):
    monkeypatch.setattr("pga.engine.attention.numba_cpu.HAS_NUMBA", False)
    assert type(select_attention_backend(CPU, "fp32", 64, DYNAMIC)) is SdpaBackend


@pytest.mark.parametrize(
    ("interpret", "expected_class"), [("1", TritonBackend), ("0", SdpaBackend)]
)
def test_selector_uses_triton_on_a_cpu_only_with_the_interpreter(
    interpret, expected_class, monkeypatch
):
    monkeypatch.setenv("TRITON_INTERPRET", interpret)
    assert type(select_attention_backend(CPU, "fp32", 64, CUDA_GRAPH)) is expected_class


@pytest.mark.parametrize(
    ("backend", "rows_per_group", "has_indirection", "expected_class"),
    [
        (SdpaBackend(DYNAMIC), 8, False, PaddedAttention),
        (SdpaBackend(DYNAMIC), 9, False, PerGroupAttention),
        (SdpaBackend(DYNAMIC), 9, True, PaddedAttention),
        (SdpaBackend(STATIC), 9, False, PaddedAttention),
        (NumbaCpuBackend(DYNAMIC), 8, False, SparseAttention),
        (NumbaCpuBackend(DYNAMIC), 9, False, PerGroupAttention),
        (NumbaCpuBackend(DYNAMIC), 9, True, SparseAttention),
        (Int16CpuBackend(DYNAMIC), 9, True, SparseAttention),
        (Int16CpuBackend(STATIC), 9, True, PaddedAttention),
    ],
)
def test_backend_creates_the_expected_attention(
    backend, rows_per_group, has_indirection, expected_class
):
    metadata = AttentionMetadata(
        rows_per_group=rows_per_group,
        group_indices=torch.tensor([0]),
        beam_indices=torch.tensor([0]),
        key_counts=torch.tensor([1]),
        max_kv_len=1,
        cache_indirection=torch.tensor([[0]]) if has_indirection else None,
    )
    attention = backend.create_attention(torch.zeros(2, 1, 1, 1, 64), metadata)
    assert type(attention) is expected_class
