"""Optimizer steps under DeepSpeed, and the conversion of its sharded state to full tensors."""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from pga.config.environment import ALLOCATOR_ENVIRONMENT
from pga.config.training import MemoryConfig
from pga.core.errors import ErrorCode, PgaError
from pga.core.hashing import derive_seed
from pga.models.head import Head
from pga.training.batch_sampler import MicroBatch, get_micro_batches
from pga.training.checkpoints import ADAM_MOMENTS, WEIGHTS
from pga.training.dataset import ExampleDataset
from pga.training.packed import PackedSeq2Seq
from pga.training.schedule import Schedule
from pga.training.state_dict import StateDict, get_named_parameters, get_state_dict
from pga.training.tasks.base import Task

# Each step frees and reallocates tensors of the model's size. On a CPU, these settings keep them
# in one malloc arena that never shrinks; a per-thread arena would be too small for them.
TRAINING_ALLOCATOR_ENVIRONMENT = ALLOCATOR_ENVIRONMENT | {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_ARENA_MAX": "1",
}

_MAX_REDUCE_BUCKET_ELEMENTS = 50_000_000


def _make_non_finite_error(description: str) -> PgaError:
    return PgaError(
        f"{description}. The checkpoint and the best model are unchanged. "
        "Check the data, or lower `learning_rate` and use a new `output`.",
        ErrorCode.NON_FINITE,
    )


class DeepSpeedEngine:
    """One rank's network and optimizer. Every rank must call the same methods in the same order."""

    def __init__(
        self,
        task: Task,
        schedule: Schedule,
        memory_config: MemoryConfig,
        seed: int,
        device: torch.device,
    ) -> None:
        self._task = task
        self._schedule = schedule
        self._memory_config = memory_config
        self._seed = seed
        self._device = device
        self._rank = dist.get_rank()
        self._world_size = dist.get_world_size()

        torch.manual_seed(derive_seed(seed, "weights"))
        self.network = task.build_network().train()
        self._trainable_parameters = {
            name: parameter
            for name, parameter in get_named_parameters(self.network).items()
            if parameter.requires_grad
        }
        # Copied before DeepSpeed shards them or rounds them to bf16.
        self._frozen_tensors = {
            name: tensor.detach().clone()
            for name, tensor in get_state_dict(self.network).items()
            if name not in self._trainable_parameters
        }
        fp32_weights = {
            name: parameter.detach() for name, parameter in self._trainable_parameters.items()
        }

        self._optimizer = torch.optim.AdamW(
            self.network.to(device).parameters(), weight_decay=schedule.weight_decay, fused=True
        )
        self._engine = self._initialize_deepspeed()
        if memory_config.use_bf16:
            # DeepSpeed initializes its fp32 master weights from the rounded bf16 ones.
            self._load_state(WEIGHTS, fp32_weights)

    def _initialize_deepspeed(self) -> Any:
        if self._device.type == "cpu":
            os.environ["DS_ACCELERATOR"] = "cpu"  # DeepSpeed reads this on import.
        import deepspeed

        # With no compatible ops, DeepSpeed compiles no C++ at start-up and uses gloo or NCCL.
        deepspeed.ops.__compatible_ops__ = {}
        for module in self.network.modules():
            if isinstance(module, PackedSeq2Seq):
                module.activation_checkpointing = self._memory_config.activation_checkpointing
            if isinstance(module, Head):
                # A head reads its submodules' weights without calling the submodules, so ZeRO-3
                # must gather all its parameters together.
                deepspeed.utils.set_z3_leaf_module(module, True)
        engine, *_ = deepspeed.initialize(
            model=self.network, optimizer=self._optimizer, config=self._build_deepspeed_config()
        )
        return engine

    def _build_deepspeed_config(self) -> dict[str, Any]:
        schedule = self._schedule
        element_count = sum(parameter.numel() for parameter in self._trainable_parameters.values())
        even_element_count = element_count + element_count % 2
        return {
            "train_micro_batch_size_per_gpu": schedule.micro_batch_size,
            "gradient_accumulation_steps": len(self._get_micro_batches(schedule.batch_size)),
            "gradient_clipping": schedule.max_grad_norm,
            "bf16": {"enabled": self._memory_config.use_bf16},
            "zero_optimization": {
                "stage": self._memory_config.zero_stage,
                "reduce_bucket_size": min(_MAX_REDUCE_BUCKET_ELEMENTS, even_element_count),
            },
        }

    def close(self) -> None:
        """Remove DeepSpeed's hooks, which would keep the network in memory."""
        self._engine.destroy()

    def _get_micro_batches(self, batch_size: int) -> list[MicroBatch]:
        return get_micro_batches(
            batch_size, self._schedule.micro_batch_size, self._rank, self._world_size
        )

    def train_step(
        self, step: int, batch: ExampleDataset, learning_rate: float | None = None
    ) -> float:
        """Take one optimizer step on a global batch, and return this rank's term of the loss."""
        if learning_rate is None:
            learning_rate = self._schedule.get_learning_rate(step)
        for parameter_group in self._optimizer.param_groups:
            parameter_group["lr"] = learning_rate

        micro_batches = self._get_micro_batches(len(batch))
        loss_denominator = self._task.get_loss_denominator(batch)
        rank_loss = 0.0
        for micro_batch in micro_batches:
            torch.manual_seed(derive_seed(self._seed, step, micro_batch.global_index))
            if micro_batch.example_indices:
                examples = batch[micro_batch.example_indices]
                loss_scale = 1 / loss_denominator
            else:
                # Every rank must join the gradient reduction, so run any example at zero weight.
                examples = batch[[0]]
                loss_scale = 0.0
            loss = self._engine(list(examples)) * loss_scale
            if not loss.isfinite():
                row_ids = ", ".join(repr(document.id) for document in examples.get_documents())
                raise _make_non_finite_error(
                    f"The loss at step {step} is not finite, on the rows {row_ids}"
                )
            # DeepSpeed averages gradients over ranks and micro-batches, but the loss is their sum.
            self._engine.backward(loss * (self._world_size * len(micro_batches)))
            self._engine.step()
            rank_loss += loss.item()

        if not self._engine.was_step_applied():
            raise _make_non_finite_error(f"The gradients at step {step} are not finite")
        return rank_loss

    def gather_state(self, state_name: str, step: int) -> StateDict:
        """Return `WEIGHTS` or one of `ADAM_MOMENTS`, as unsharded fp32 tensors on the CPU."""
        tensors = {
            name: _gather_tensor(parameter, state_name).detach().to("cpu", copy=True)
            for name, parameter in self._trainable_parameters.items()
        }
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise _make_non_finite_error(f"The weights at step {step} are not finite")
        if state_name == WEIGHTS:
            return tensors | self._frozen_tensors
        return tensors

    def restore(
        self, step: int, read_state: Callable[[str], StateDict], batch: ExampleDataset
    ) -> None:
        """Load the checkpoint of `step`, one state at a time. `batch` may be any global batch."""
        self._load_state(WEIGHTS, read_state(WEIGHTS))
        # Only an optimizer step allocates Adam's state and copies DeepSpeed's fp32 master weights
        # into the network, so take one that changes no weight.
        self.train_step(step, batch, learning_rate=0)
        for state_name in ADAM_MOMENTS:
            self._load_state(state_name, read_state(state_name))
        for optimizer_state in self._optimizer.state.values():
            optimizer_state["step"].fill_(step)

    def _load_state(self, state_name: str, tensors: StateDict) -> None:
        for name, parameter in self._trainable_parameters.items():
            tensor = tensors[name].to(self._device)
            if self._memory_config.zero_stage < 3:
                _set_full_tensor(parameter, state_name, tensor)
            else:
                # ZeRO-3's full-tensor setter fails unless the world size divides the tensor's size.
                padded = F.pad(tensor.flatten(), (0, -tensor.numel() % self._world_size))
                _set_local_shard(parameter, state_name, padded.chunk(self._world_size)[self._rank])


def _gather_tensor(parameter: nn.Parameter, state_name: str) -> Tensor:
    from deepspeed.utils import safe_get_full_fp32_param, safe_get_full_optimizer_state

    if state_name == WEIGHTS:
        return safe_get_full_fp32_param(parameter)
    return safe_get_full_optimizer_state(parameter, state_name)


def _set_full_tensor(parameter: nn.Parameter, state_name: str, tensor: Tensor) -> None:
    from deepspeed.utils import safe_set_full_fp32_param, safe_set_full_optimizer_state

    if state_name == WEIGHTS:
        safe_set_full_fp32_param(parameter, tensor)
    else:
        safe_set_full_optimizer_state(parameter, tensor, state_name)


def _set_local_shard(parameter: nn.Parameter, state_name: str, shard: Tensor) -> None:
    from deepspeed.utils import safe_set_local_fp32_param, safe_set_local_optimizer_state

    if state_name == WEIGHTS:
        safe_set_local_fp32_param(parameter, shard)
    else:
        safe_set_local_optimizer_state(parameter, shard, state_name)
