import struct
from dataclasses import replace

import pytest
import safetensors.torch
import torch
import torch.multiprocessing
from tensorboardX.proto.event_pb2 import Event

from pga import PgaError, Summarizer
from pga.config.training import MemoryConfig
from pga.core.errors import ErrorCode
from pga.core.hashing import derive_seed
from pga.runs.training_output import TrainingOutput
from pga.training.checkpoints import WEIGHTS, CheckpointManager
from pga.training.state_dict import get_named_parameters
from pga.training.trainer import Trainer
from tests import tiny, trainings

# With three micro-batches per batch, one of two workers gets an empty one.
SHORT_SCHEDULE = {
    "steps": 6,
    "batch_size": 5,
    "micro_batch_size": 2,
    "learning_rate": 1e-3,
    "validation_interval": 2,
}
PARTS = ("planner", "abstractor", "reranker")
FP32_CASES = [
    (part, MemoryConfig(zero_stage=zero_stage, activation_checkpointing=zero_stage > 1))
    for part in PARTS
    for zero_stage in (1, 2, 3)
]
BF16_CASES = [
    ("planner", MemoryConfig(zero_stage=3, use_bf16=True)),
    ("abstractor", MemoryConfig(zero_stage=1, use_bf16=True)),
    ("reranker", MemoryConfig(zero_stage=2, use_bf16=True)),
]
TWO_WORKER_CASES = FP32_CASES + BF16_CASES


class SimulatedCrash(Exception):
    pass


def train_and_gather(spec):
    """Return the weights of the last step, whichever step was best."""
    trainer = Trainer(spec, trainings.CPU)
    trainer.train(trainings.ignore_step)
    return trainer.engine.gather_state(WEIGHTS, step=0)


def train_until_crash(spec, crash_step):
    """Raise inside the step, because the step callback runs on rank 0 only."""
    trainer = Trainer(spec, trainings.CPU)
    train_step = trainer.engine.train_step

    def crash_or_train(step, batch):
        if step == crash_step:
            raise SimulatedCrash
        return train_step(step, batch)

    trainer.engine.train_step = crash_or_train
    with pytest.raises(SimulatedCrash):
        trainer.train(trainings.ignore_step)


def copy_spec(spec, output_suffix, memory_config=None):
    return replace(
        spec,
        output=TrainingOutput(f"{spec.output.url}-{output_suffix}"),
        memory_config=memory_config or spec.memory_config,
    )


def run_one_of_two_workers(rank, specs, directory):
    results = []
    with trainings.join_process_group(directory / "process-group", rank, world_size=2):
        for index, (part, memory_config) in enumerate(TWO_WORKER_CASES):
            spec = copy_spec(specs[part], index, memory_config)
            if memory_config.zero_stage == 3:
                train_until_crash(spec, crash_step=4)
            results.append((spec.output.url, train_and_gather(spec)))
        unfinished_spec = copy_spec(specs["abstractor"], "unfinished", MemoryConfig(zero_stage=3))
        train_until_crash(unfinished_spec, crash_step=4)
    torch.save(results, directory / f"{rank}.pt")


@pytest.fixture(scope="module")
def specs(bart, pegasus, tmp_path_factory):
    models = {"planner": bart, "abstractor": bart, "reranker": pegasus}
    return {
        part: trainings.make_spec(
            part,
            trainings.make_rows(30),
            tmp_path_factory.mktemp(part),
            model=models[part],
            **SHORT_SCHEDULE,
        )
        for part in PARTS
    }


@pytest.fixture(scope="module")
def one_worker_weights(specs):
    with trainings.join_process_group():
        return {part: train_and_gather(spec) for part, spec in specs.items()}


@pytest.fixture(scope="module")
def two_worker_results(specs, tmp_path_factory):
    """Each case's output URL and weights. The ZeRO-3 cases crashed half way, and resumed."""
    directory = tmp_path_factory.mktemp("two-workers")
    torch.multiprocessing.spawn(run_one_of_two_workers, (specs, directory), nprocs=2)
    return dict(zip(TWO_WORKER_CASES, torch.load(directory / "0.pt"), strict=True))


def compute_relative_error(weights, expected_weights, spec):
    """Return the distance to `expected_weights`, relative to how far training moved them."""
    torch.manual_seed(derive_seed(0, "weights"))
    initial_weights = get_named_parameters(spec.task.build_network())

    def compute_distance(other_weights):
        differences = [
            (other_weights[name] - expected_weights[name]).flatten() for name in initial_weights
        ]
        return torch.cat(differences).norm().item()

    return compute_distance(weights) / compute_distance(initial_weights)


def read_tensorboard_scalars(output):
    """Return {tag: {step: value}}. A record is a length, a checksum, an event and a checksum."""
    data = b"".join(output.store.read(name) for name in output.store.list_names("tensorboard"))
    scalars = {}
    while data:
        [event_size] = struct.unpack("<Q", data[:8])
        event = Event.FromString(data[12 : 12 + event_size])
        data = data[16 + event_size :]
        for value in event.summary.value:
            scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    return scalars


def read_all_files(store):
    return {name: store.read(name) for name in store.list_names()}


@pytest.mark.parametrize(("part", "memory_config"), TWO_WORKER_CASES, ids=str)
@pytest.mark.slow
def test_two_workers_match_one_worker_and_model_loads(
    specs, one_worker_weights, two_worker_results, tiny_settings, part, memory_config
):
    url, weights = two_worker_results[part, memory_config]
    tolerance = 0.5 if memory_config.use_bf16 else 0.03
    assert compute_relative_error(weights, one_worker_weights[part], specs[part]) < tolerance
    [document] = Summarizer(**tiny_settings | {part: url}).summarize(tiny.make_article(0))
    assert len(document.candidates) == 4


@pytest.mark.slow
def test_checkpoint_resumes_with_other_world_size_and_zero_stage(
    specs, one_worker_weights, two_worker_results
):
    spec = copy_spec(specs["abstractor"], "unfinished")
    assert CheckpointManager(spec.output).get_latest_step() == 2
    with trainings.join_process_group():
        weights = train_and_gather(spec)
        assert compute_relative_error(weights, one_worker_weights["abstractor"], spec) < 0.01


@pytest.mark.parametrize(
    "memory_config",
    [MemoryConfig(zero_stage=1), MemoryConfig(zero_stage=2, use_bf16=True)],
    ids=str,
)
def test_resumed_training_equals_uninterrupted_training(specs, memory_config):
    zero_stage = memory_config.zero_stage
    uninterrupted = copy_spec(specs["abstractor"], f"uninterrupted-{zero_stage}", memory_config)
    resumed = copy_spec(specs["abstractor"], f"resumed-{zero_stage}", memory_config)
    with trainings.join_process_group():
        train_until_crash(resumed, crash_step=4)
        torch.testing.assert_close(
            train_and_gather(resumed), train_and_gather(uninterrupted), rtol=0, atol=0
        )
    assert resumed.output.read_record() == uninterrupted.output.read_record()
    expected_scalars = read_tensorboard_scalars(uninterrupted.output)
    assert read_tensorboard_scalars(resumed.output) == expected_scalars


def test_best_model_is_saved_and_every_step_is_logged(specs, monkeypatch):
    spec = copy_spec(specs["abstractor"], "best")
    scores = iter([1.0, 3.0, 2.0])
    monkeypatch.setattr(spec.task, "aggregate_metrics", lambda _: {"rouge": next(scores)})
    with trainings.join_process_group():
        train_and_gather(spec)

    output = spec.output
    name = "model.encoder.layers.0.fc1.weight"
    saved_weights = safetensors.torch.load(output.store.read("model.safetensors"))
    checkpoint = safetensors.torch.load(
        output.store.read("checkpoint/00000004-weights.safetensors")
    )
    assert torch.equal(saved_weights[name], checkpoint[f"packed.stock.{name}"])
    assert output.read_json("checkpoint/latest.json") == {"step": 4, "drawn": True}
    assert output.read_record()["best_step"] == 4
    scalars = read_tensorboard_scalars(output)
    assert scalars["validation/rouge"] == {2: 1, 4: 3, 6: 2}
    assert list(scalars["training/loss"]) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("nan_location", "message"),
    [
        ("loss", r"loss at step 4 is not finite, on the rows '\d+', '\d+'\."),
        ("gradient", "gradients at step 4 are not finite"),
    ],
)
def test_nan_stops_training_and_leaves_output_unchanged(specs, nan_location, message):
    spec = copy_spec(specs["abstractor"], nan_location)
    files_before_nan = {}

    def inject_nan(step, status):
        if step != 3:
            return
        files_before_nan.update(read_all_files(spec.output.store))
        lm_head = trainer.engine.network.packed_model.hf_model.lm_head
        if nan_location == "loss":
            lm_head.register_forward_hook(lambda module, inputs, logits: logits * torch.nan)
        else:
            lm_head.register_full_backward_hook(
                lambda module, grad_input, grad_output: (grad_input[0] * torch.nan,)
            )

    with trainings.join_process_group(), pytest.raises(PgaError, match=message) as raised:
        trainer = Trainer(spec, trainings.CPU)
        trainer.train(inject_nan)
    assert raised.value.code == ErrorCode.NON_FINITE
    assert "model.safetensors" in files_before_nan
    assert CheckpointManager(spec.output).get_latest_step() == 2
    assert read_all_files(spec.output.store) == files_before_nan


def test_held_out_rows_are_drawn_at_random_for_any_seed(specs):
    spec = specs["abstractor"]
    train_indices, held_out_indices = spec.split_row_indices()
    all_indices = [*train_indices, *held_out_indices]
    assert sorted(all_indices) == list(range(30))
    assert all_indices != list(range(30))
    assert list(replace(spec, seed=1).split_row_indices()[1]) == list(held_out_indices)
