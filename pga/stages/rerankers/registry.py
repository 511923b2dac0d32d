"""Maps the `reranker` setting to a stage."""

from collections.abc import Callable

from pga.models.registry import ModelRegistry
from pga.stages.rerankers.base import Reranker
from pga.stages.rerankers.consensus import ConsensusReranker
from pga.stages.rerankers.likelihood import LikelihoodReranker

# By the value of the setting. A factory registers any model that its re-ranker runs.
RERANKER_FACTORIES: dict[str, Callable[[ModelRegistry], Reranker]] = {
    ConsensusReranker.kind: lambda models: ConsensusReranker(),
}


def create_reranker(name: str, models: ModelRegistry) -> Reranker:
    """`name` is a key of `RERANKER_FACTORIES`, or else a checkpoint that scores by likelihood."""
    if name in RERANKER_FACTORIES:
        return RERANKER_FACTORIES[name](models)
    return LikelihoodReranker(models.get_model("reranker", name))
