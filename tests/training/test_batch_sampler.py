import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pga.training.batch_sampler import BatchSampler, get_micro_batches
from tests.training.test_schedule import make_schedule


@given(st.integers(1, 40), st.integers(1, 9), st.sampled_from(["abstractor", "segmenter"]))
def test_each_epoch_has_every_example_once_from_any_resume_point(example_count, batch_size, part):
    def make_sampler():
        schedule = make_schedule(part, batch_size=batch_size)
        return BatchSampler(schedule, np.arange(example_count) % 7, seed=0)

    sampler = make_sampler()
    steps = range(1, 3 * example_count + 1)
    indices = [index for step in steps for index in sampler.get_batch(step)]
    for epoch in range(3):
        epoch_indices = indices[epoch * example_count : (epoch + 1) * example_count]
        assert sorted(epoch_indices) == list(range(example_count))

    resume_step = example_count
    expected = indices[(resume_step - 1) * batch_size : resume_step * batch_size]
    assert make_sampler().get_batch(resume_step) == expected


def test_batches_group_similar_lengths_in_random_order():
    lengths = np.random.default_rng(0).integers(0, 1000, 1605)
    sampler = BatchSampler(make_schedule(), lengths, seed=0)
    for first_step in (1, 102):  # one in each of the first two epochs
        batches = [sampler.get_batch(step) for step in range(first_step, first_step + 99)]
        batch_lengths = lengths[batches]
        assert np.ptp(batch_lengths, axis=1).mean() < 50
        positions_in_group = np.arange(99) % 50
        assert abs(np.corrcoef(batch_lengths.mean(axis=1), positions_in_group)[0, 1]) < 0.3
    assert sampler.get_batch(1) != BatchSampler(make_schedule(), lengths, seed=1).get_batch(1)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 6))
def test_micro_batches_are_independent_of_world_size(batch_size, micro_batch_size, world_size):
    micro_batches_by_rank = [
        get_micro_batches(batch_size, micro_batch_size, rank, world_size)
        for rank in range(world_size)
    ]
    assert len({len(micro_batches) for micro_batches in micro_batches_by_rank}) == 1
    non_empty_micro_batches = sorted(
        micro_batch
        for micro_batches in micro_batches_by_rank
        for micro_batch in micro_batches
        if micro_batch.example_indices
    )
    expected = get_micro_batches(batch_size, micro_batch_size, rank=0, world_size=1)
    assert non_empty_micro_batches == expected
