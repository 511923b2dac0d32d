"""Trains the models that summarize dialogs."""

from dataclasses import dataclass

from pga.config.training_settings import DialogTrainingSettings
from pga.core.document import PERSPECTIVES
from pga.core.progress import Reporter
from pga.hub.resolver import pin_model_revisions
from pga.metrics.rouge import ROUGE_NAMES
from pga.readers.dialog.corpus import DialogCorpus
from pga.runs.run import Run
from pga.stages.dialog.heuristics import Heuristic, get_heuristic_names
from pga.training.dialog.inputs import read_dialog_splits
from pga.training.dialog.phase_factory import PhaseFactory
from pga.training.dialog.plan import DialogTrainingPlan
from pga.training.run_training import run_training

# The heuristic name that skips a perspective's inter-training.
_NO_HEURISTIC = "none"


@dataclass(frozen=True)
class DialogTrainingResult:
    output_url: str
    validation_rouge: dict[str, dict[str, float]]  # by perspective, and then by ROUGE name


def train_dialog_models(
    corpus: DialogCorpus,
    settings: DialogTrainingSettings,
    output: str,
    reporter: Reporter,
    *,
    customer_heuristic: str | None = None,
    agent_heuristic: str | None = None,
    seed: int = 0,
) -> DialogTrainingResult:
    """Start or resume the training in `output`. If it is finished, only return its result."""
    with pin_model_revisions(Run(output).read_settings()):
        heuristic_names = get_heuristic_names(customer_heuristic, agent_heuristic)
        heuristics = {
            perspective: None if name == _NO_HEURISTIC else Heuristic.from_name(name)
            for perspective, name in heuristic_names.items()
        }
        plan = DialogTrainingPlan(
            output_url=output,
            splits=read_dialog_splits(corpus, settings, reporter, seed=seed),
            phase_factory=PhaseFactory(settings),
            heuristics=heuristics,
            seed=seed,
        )
        record = run_training(plan, reporter)
    validation_rouge = {
        perspective: {name: record[perspective]["validation"][name] for name in ROUGE_NAMES}
        for perspective in PERSPECTIVES
    }
    return DialogTrainingResult(plan.output.url, validation_rouge)
