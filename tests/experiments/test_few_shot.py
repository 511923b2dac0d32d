import json
from pathlib import Path

import pytest

from pga.config.experiment import EXPERIMENT_METHODS, ExperimentGrid
from pga.config.training_settings import DialogTrainingSettings
from pga.experiments.few_shot import FewShotExperiment
from pga.experiments.report import write_report
from pga.experiments.results import compute_results
from pga.runs.run import Run
from pga.training.dialog.phase_factory import PhaseFactory
from pga.training.dialog.splits import DialogSplits
from pga.training.trainer import train_all
from tests import chats, trainings


class SimulatedCrash(Exception):
    pass


def make_experiment(model, output_url, grid):
    split_names = ["train"] * 6 + ["validation"] * 2 + ["test"] * 3
    dialogs = [chats.make_dialog(seed, split=name) for seed, name in enumerate(split_names)]
    settings = DialogTrainingSettings(model=model, weak_epochs=1, epochs=1, precision="fp32")
    return FewShotExperiment(
        output_url=output_url,
        splits=DialogSplits.from_dialogs(dialogs, weak_size=9, seed=0, notes=[]),
        phase_factory=PhaseFactory(settings),
        grid=grid,
    )


def run_in_process(experiment, crash_after_models=None):
    """Return the names of the models that were trained, in order."""
    model_names = []

    def record_model(output_url, step, status):
        model_name = Path(output_url).name
        if model_name not in model_names:
            if len(model_names) == crash_after_models:
                raise SimulatedCrash
            model_names.append(model_name)

    with trainings.join_process_group():
        train_all(experiment.iter_specs(), trainings.CPU, record_model)
    return model_names


def test_grid_has_every_point_once(bart, tmp_path):
    grid = ExperimentGrid(list(EXPERIMENT_METHODS), label_counts=[0, 4, 16, None], seed_count=5)
    points = make_experiment(bart, tmp_path, grid).points
    # Every method without labels, and then 7 trained methods at 2 label counts for 5 seeds.
    assert len(points) == len(EXPERIMENT_METHODS) + 7 * 2 * 5
    assert {point.label_count for point in points} == {0, 4, 6}


def test_interrupted_experiment_resumes_and_reports(bart, tmp_path):
    methods = ["lead-long", "lead-long-planned", "plain", "lead-long-alone"]
    grid = ExperimentGrid(methods, label_counts=[0, 4], seed_count=2)
    uninterrupted_directory = tmp_path / "uninterrupted"
    resumed_directory = tmp_path / "resumed"

    model_names = run_in_process(make_experiment(bart, uninterrupted_directory, grid))
    assert len(model_names) == 2 + 2 * 3  # 2 inter-trained, and 3 fine-tuned for each seed
    with pytest.raises(SimulatedCrash):
        run_in_process(make_experiment(bart, resumed_directory, grid), crash_after_models=3)
    assert run_in_process(make_experiment(bart, resumed_directory, grid)) == model_names[3:]
    assert make_experiment(bart, resumed_directory, grid).is_finished()
    remaining_models = {path.name for path in (resumed_directory / "models").iterdir()}
    assert remaining_models == set(model_names[:2])

    results = compute_results(Run(resumed_directory))
    assert results == compute_results(Run(uninterrupted_directory))
    write_report(Run(resumed_directory), results)
    entries = json.loads((resumed_directory / "results.json").read_text())
    assert entries == [result.to_json() for result in results]

    entries_by_key = {(entry["method"], entry["labels"]): entry for entry in entries}
    assert entries_by_key["lead-long", 4]["seeds"] == 2
    assert entries_by_key["lead-long", 4]["agent"]["rouge1"]["spread"] >= 0
    assert "agent" not in entries_by_key["plain", 4]
    # The reference is three of the lead utterance's eight words.
    heuristic_scores = entries_by_key["lead-long-alone", 0]["customer"]
    assert heuristic_scores["rouge1"]["mean"] == pytest.approx(600 / 11)
    assert entries_by_key["lead-long-alone+prefix", 0]["full"]["prefixed"] == 1

    html = (resumed_directory / "report.html").read_text()
    assert html.count("<svg") == 10
    assert "lead-long-planned+prefix" in html
