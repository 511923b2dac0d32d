"""The entry point of `pga dialog experiment`."""

from dataclasses import dataclass

from pga.config.experiment import ExperimentGrid
from pga.config.training_settings import DialogTrainingSettings
from pga.core.progress import Reporter
from pga.evaluation.tables import Table
from pga.experiments.few_shot import FewShotExperiment
from pga.experiments.report import REPORT_NAME, build_tables, write_report
from pga.experiments.results import compute_results
from pga.hub.resolver import pin_model_revisions
from pga.readers.dialog.corpus import DialogCorpus
from pga.runs.run import Run
from pga.training.dialog.inputs import read_dialog_splits
from pga.training.dialog.phase_factory import PhaseFactory
from pga.training.run_training import run_training


@dataclass(frozen=True)
class ExperimentSummary:
    summary_table: Table  # the scores of the full summaries
    report_url: str


def run_experiment(
    corpus: DialogCorpus,
    settings: DialogTrainingSettings,
    grid: ExperimentGrid,
    output: str,
    reporter: Reporter,
    *,
    test: str | None = None,
) -> ExperimentSummary:
    """Run the unfinished points of `grid`, and then report on every point that `output` has."""
    with pin_model_revisions(Run(output).read_settings()):
        experiment = FewShotExperiment(
            output_url=output,
            splits=read_dialog_splits(corpus, settings, reporter, seed=0, test=test),
            phase_factory=PhaseFactory(settings),
            grid=grid,
        )
        run_training(experiment, reporter)
    results = compute_results(experiment.output)
    write_report(experiment.output, results)
    return ExperimentSummary(
        summary_table=build_tables(results, with_intervals=False)[0],
        report_url=f"{experiment.output.url}/{REPORT_NAME}",
    )
