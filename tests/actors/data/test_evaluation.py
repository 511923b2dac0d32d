import pytest

from actors.data.evaluation import RayMetricRunner
from pga.core.document import Candidate, Document
from pga.evaluation.runner import SHARD_SIZE, LocalMetricRunner
from pga.metrics.rouge import Rouge
from tests import tiny


def compute_rouge_by_key(runner, documents):
    metrics_by_key = {}
    with runner.connect():
        for shard_metrics in runner.iter_shard_metrics(iter(documents), [Rouge()]):
            metrics_by_key |= shard_metrics
    return metrics_by_key


@pytest.mark.slow
def test_ray_runner_matches_local_runner():
    documents = [
        Document(
            str(index),
            tiny.make_article(index),
            reference=tiny.make_article(index, sentence_count=2),
            candidates=[Candidate(tiny.make_article(index + 1, sentence_count=2))],
        )
        for index in range(SHARD_SIZE + 1)
    ]
    expected = compute_rouge_by_key(LocalMetricRunner(), documents)
    assert len(expected) == len(documents)
    assert compute_rouge_by_key(RayMetricRunner(max_gpus=0), documents) == expected
