"""Compares the static modes with the dynamic one. Without a GPU, Triton uses its interpreter."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pga.engine.attention.mask import CrossAttentionMask
from pga.engine.cuda_graph import CudaGraphRunner
from pga.engine.engine import Engine
from pga.engine.execution_mode import ExecutionMode, get_default_execution_mode
from pga.engine.request import BatchLimits, Request
from pga.engine.search.rewards import Rewards
from tests.engine.harness import CPU, TRITON_DEVICE, VOCAB_SIZE, get_scores, get_tokens
from tests.tiny import make_random_model

SEARCH_OPTIONS = {
    "beam_search": {"num_beams": 3, "length_penalty": 2},
    "rewarded_beam_search": {"num_beams": 3, "epsilon_cutoff": 0.01, "repeatable_token_ids": [5]},
    "diverse_beam_search": {"num_beam_groups": 3, "diversity_penalty": 1},
    "sample": {"num_samples": 3, "epsilon_cutoff": 0.01},
}
SYNCHRONIZING_METHODS = ("tolist", "item", "nonzero", "unique_consecutive", "__bool__", "__int__")


class FakeCudaGraph(TorchDispatchMode):
    """Records a step's tensor operations, and replays them on the same memory without Python."""

    def __init__(self, step):
        super().__init__()
        self.calls = []
        with pytest.MonkeyPatch.context() as patch, self:
            for name in SYNCHRONIZING_METHODS:
                fail = partial(pytest.fail, f"{name} synchronizes with the GPU")
                patch.setattr(torch.Tensor, name, fail)
            step()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert torch.Tag.data_dependent_output not in operation.tags, operation
        kwargs = kwargs or {}
        result = operation(*args, **kwargs)
        self.calls.append((operation, (args, kwargs), result))
        return result

    def __call__(self):
        replayed_by_id = {}

        def get_replayed_tensor(tensor):
            return replayed_by_id.get(id(tensor), tensor)

        for operation, inputs, recorded_result in self.calls:
            args, kwargs = tree_map_only(torch.Tensor, get_replayed_tensor, inputs)
            outputs = tree_leaves(operation(*args, **kwargs))
            recorded_ids = map(id, tree_leaves(recorded_result))
            replayed_by_id.update(zip(recorded_ids, outputs, strict=True))


def run_without_capture(graph_runner, step):
    step()
    return step


def run_search(search_name, num_heads, device, execution_mode):
    """Decode 6 requests in 2 slots. One overflows, and two share a source under different masks."""
    hf_model = make_random_model("bart", VOCAB_SIZE, num_heads=num_heads)
    hf_model.final_logits_bias[0, hf_model.config.eos_token_id] += 1.5
    engine = Engine.from_hf_model(
        hf_model, "fp32", device, max_rows=6, execution_mode=execution_mode
    )
    sources = [[5, 6, 7], list(range(3, 20)), [8, 9], [4, 4, 9, 12], [11]]
    requests = [
        Request(
            encoder_output,
            min_length=3 + index,
            max_length=12 - index,
            seed=index,
            rewards=Rewards.from_sequences([sources[index]], 2),
        )
        for index, encoder_output in enumerate(engine.model.encode(sources))
    ]
    nan_output = requests[2].encoder_output
    nan_output.last_hidden_state = nan_output.last_hidden_state * torch.nan
    biased_mask = CrossAttentionMask(torch.tensor([3, 0, 1]), torch.tensor([0.0, -2, 0]))
    single_token_mask = CrossAttentionMask(torch.tensor([2]), torch.zeros(1))
    requests[3].cross_attention_mask = biased_mask
    requests.insert(4, replace(requests[3], cross_attention_mask=single_token_mask))
    limits = BatchLimits(
        request_count=6, max_source_length=17, max_length=12, requests_per_source=2
    )

    outputs = getattr(engine, search_name)(
        requests, limits, no_repeat_ngram_size=2, **SEARCH_OPTIONS[search_name]
    )

    assert [len(hypotheses) for hypotheses in outputs] == [3, 3, 0, 3, 3, 3]
    return [hypothesis for hypotheses in outputs for hypothesis in hypotheses]


def assert_matches_dynamic_mode(search_name, num_heads, device, execution_mode):
    hypotheses = run_search(search_name, num_heads, device, execution_mode)
    expected = run_search(search_name, num_heads, CPU, ExecutionMode.DYNAMIC)
    assert get_tokens(hypotheses) == get_tokens(expected)
    assert get_scores(hypotheses) == pytest.approx(get_scores(expected), abs=1e-3)


@pytest.mark.parametrize("search_name", SEARCH_OPTIONS)
def test_static_mode_matches_dynamic_mode(search_name):
    assert_matches_dynamic_mode(search_name, 4, TRITON_DEVICE, ExecutionMode.STATIC)


@pytest.mark.parametrize("search_name", SEARCH_OPTIONS)
def test_decode_step_can_be_replayed_without_the_host(search_name, monkeypatch):
    """A `head_dim` of 8 selects SDPA, whose operations `FakeCudaGraph` can record."""
    monkeypatch.setattr(CudaGraphRunner, "run_and_capture", staticmethod(FakeCudaGraph))
    assert_matches_dynamic_mode(search_name, 8, CPU, ExecutionMode.CUDA_GRAPH)


@pytest.mark.parametrize("search_name", ["rewarded_beam_search", "sample"])
def test_cuda_graph_mode_with_triton_matches_dynamic_mode(search_name, monkeypatch):
    pytest.importorskip("triton")
    if TRITON_DEVICE == CPU:
        monkeypatch.setattr(CudaGraphRunner, "run_and_capture", run_without_capture)
    assert_matches_dynamic_mode(search_name, 1, TRITON_DEVICE, ExecutionMode.CUDA_GRAPH)


def test_default_execution_mode_depends_on_device_and_triton(monkeypatch):
    cuda = torch.device("cuda")
    assert get_default_execution_mode(CPU) is ExecutionMode.DYNAMIC

    monkeypatch.setenv("PGA_FUSED", "0")
    assert get_default_execution_mode(cuda) is ExecutionMode.STATIC

    monkeypatch.setattr("pga.engine.execution_mode.supports_triton", lambda device: True)
    assert get_default_execution_mode(cuda) is ExecutionMode.CUDA_GRAPH
