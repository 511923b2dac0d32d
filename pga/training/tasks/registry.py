"""The tasks of `pga train`, by part name."""

from pga.training.tasks.abstractor import AbstractorTask
from pga.training.tasks.base import Task
from pga.training.tasks.heads import FrozenPlannerTask, SegmenterTask
from pga.training.tasks.planner import PlannerTask
from pga.training.tasks.reranker import RerankerTask
from pga.training.tasks.summarizer import SummarizerTask

TASK_CLASSES: dict[str, type[Task]] = {
    SegmenterTask.part: SegmenterTask,
    FrozenPlannerTask.part: FrozenPlannerTask,
    PlannerTask.part: PlannerTask,
    AbstractorTask.part: AbstractorTask,
    SummarizerTask.part: SummarizerTask,
    RerankerTask.part: RerankerTask,
}
