"""The pipeline that converts a corpus to a task's training examples."""

from dataclasses import dataclass

from pga.config.recipe_versions import RECIPE_VERSIONS
from pga.core.document import Document
from pga.core.errors import ErrorCode
from pga.models.segmenter_head import SegmenterHead
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.pipeline import Pipeline
from pga.pipeline.stage import Stage, StageResources
from pga.readers.materialized_corpus import MaterializedCorpus
from pga.stages.segmenter import Segmenter
from pga.text.overlap import get_stems
from pga.training.dataset import CACHE_KIND
from pga.training.tasks.base import Task

_RELATIVE_COST = 0.01


@dataclass
class FeatureExtractor(Stage):
    """Sets `Document.features` to the task's example."""

    name = "Features"
    task: Task

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=_RELATIVE_COST, models=self.task.get_feature_models())

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        for document in documents:
            if self.task.uses_rouge_targets and not get_stems(document.reference or ""):
                document.mark_failed(
                    "the reference has no word in the letters a to z, which ROUGE needs",
                    ErrorCode.INVALID_INPUT,
                )
            else:
                document.features = self.task.build_features(document, cache)


def build_example_pipeline(
    task: Task, corpus: MaterializedCorpus, segmenter: str | None
) -> Pipeline:
    """`segmenter` replaces the shipped one, which runs if the task needs EDUs and has none."""
    models = task.models.copy()
    stages: list[Stage] = []
    if task.requires_edus and not corpus.is_segmented:
        stages.append(Segmenter(models.get_head(SegmenterHead, segmenter)))
    stages.append(FeatureExtractor(task))
    return Pipeline(
        kind=CACHE_KIND,
        recipe_version=RECIPE_VERSIONS["training_examples"],
        stages=stages,
        models=models,
        options={"part": task.part, **task.get_example_config()},
    )
