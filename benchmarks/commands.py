"""The seconds and memory of every command and of the Python interface, from start to exit.

Up to 100 documents use the default models, and more use a small one. Short documents are the
first 60 words of each article, and the first four turns of each dialog.
"""

import json
import shlex
import shutil
import sys
from collections.abc import Iterable
from itertools import cycle, islice, product
from pathlib import Path

import typer

from benchmarks.memory import measure_command
from benchmarks.small_model import save_small_models
from benchmarks.speed.report import format_table
from jobs.flags import to_flag
from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.readers.corpus import Corpus
from pga.readers.dialog.corpus import DialogCorpus

_MAX_DOCUMENTS_ON_DEFAULT_MODELS = 100
_SHORT_WORD_COUNT = 60
_SHORT_TURN_COUNT = 4
_LABELLED_DIALOG_COUNT = 8
_PYTHON = shlex.quote(sys.executable)


def _write_inputs(articles: str, dialogs: str, count: int, short: bool, directory: Path) -> None:
    """An input with fewer than `count` rows is repeated, under new ids."""
    with (directory / "texts.jsonl").open("w") as file:
        for document in islice(cycle(Corpus(articles).iter_valid_documents()), count):
            text = " ".join(document.text.split()[:_SHORT_WORD_COUNT]) if short else document.text
            print(json.dumps({"text": text, "reference": document.reference}), file=file)
    all_dialogs = list(DialogCorpus(dialogs).iter_valid_documents())
    _write_dialogs(directory / "dialogs.jsonl", islice(cycle(all_dialogs), count), short)
    _write_dialogs(directory / "held-out.jsonl", all_dialogs[-_LABELLED_DIALOG_COUNT:], short)


def _write_dialogs(path: Path, dialogs: Iterable[Document], short: bool) -> None:
    with path.open("w") as file:
        for index, dialog in enumerate(dialogs):
            turns = dialog.turns[:_SHORT_TURN_COUNT] if short else dialog.turns
            labels = dialog.labels[:1] if index < _LABELLED_DIALOG_COUNT else []
            row = {
                "turns": [{"speaker": turn.speaker, "text": turn.text} for turn in turns],
                "summaries": [
                    {"customer": label.customer, "agent": label.agent} for label in labels
                ],
            }
            print(json.dumps(row), file=file)


def _build_commands(directory: Path, count: int, small_models: dict[str, str]) -> dict[str, str]:
    """Return each command line by name. Training always uses the small model, for a few steps."""
    settings: JsonObject = {}
    if count > _MAX_DOCUMENTS_ON_DEFAULT_MODELS:
        settings = small_models | {
            "candidates": 4,
            "samples": 4,
            "grounding": "off",
            "min_overlap": 0,
        }

    def format_flags(*names: str) -> str:
        return " ".join(f"{to_flag(name)} {settings[name]}" for name in names if name in settings)

    texts = f"{directory}/texts.jsonl"
    dialogs = f"{directory}/dialogs.jsonl"
    run = f"{directory}/generate"
    rerank_flags = f"--input {run} {format_flags('abstractor', 'segmenter')}"
    # A name is the subcommand with its distinguishing flags, and then an optional comment.
    arguments = {
        "generate --dry-run": f"--input {texts} {format_flags(*settings)} --output {run}",
        "generate": f"--input {texts} {format_flags(*settings)} --output {run}",
        "status --verify": run,
        "export": f"{run} --output {directory}/summaries.csv",
        "evaluate": run,
        "report": f"{run} --output {directory}/report.html",
        "release --format hub": f"{run} --output {directory}/hub",
        "release --format brio": f"{run} --output {directory}/brio",
        "release --format preferences": f"{run} --output {directory}/preferences",
        "rerank": f"{rerank_flags} {format_flags('samples')} --output {directory}/rerank",
        # As licensed text, so that there is a release to join.
        "rerank --samples 0": f"{rerank_flags} --dataset nyt --output {directory}/nyt",
        "release, licensed": f"{directory}/nyt --output {directory}/stripped",
        "join": f"{directory}/stripped --input {texts} --output {directory}/joined",
        "prepare": f"--input {texts} {format_flags('segmenter')} --output {directory}/prepare",
        "dialog generate": f"--input {dialogs} --output {directory}/dialog",
    }
    if count == 1:
        arguments |= {"plan": texts, "plan --edus 0": texts}
    else:
        model_flag = f"--model {small_models['abstractor']}"
        dialog_flags = f"--input {dialogs} {model_flag} --weak-size 16 --epochs 1"
        arguments |= {
            "train abstractor": f"--input {directory}/prepare {model_flag} --steps 2 "
            f"--validation-size 8 --output {directory}/train",
            "dialog train": f"{dialog_flags} --output {directory}/dialog-model",
            "dialog experiment": f"{dialog_flags} --test {directory}/held-out.jsonl "
            f"--methods lead-long --sizes all --seeds 1 --output {directory}/experiment",
        }
    return {
        **{
            name: f"{_PYTHON} -m jobs.cli {name.partition(',')[0]} {flags}"
            for name, flags in arguments.items()
        },
        "Summarizer": _build_python_command(f"Summarizer(**{settings})", texts, "text"),
        "DialogSummarizer": _build_python_command("DialogSummarizer()", dialogs, "turns"),
    }


def _build_python_command(constructor: str, input_path: str, column: str) -> str:
    values = f"[json.loads(line)['{column}'] for line in open('{input_path}')]"
    script = f"import json, pga; pga.{constructor}.summarize({values})"
    return f"{_PYTHON} -c {shlex.quote(script)}"


def _time_command(name: str, command_line: str, directory: Path) -> str:
    command = shlex.split(command_line)
    if "--output" in command:  # An interrupted command would otherwise resume.
        shutil.rmtree(command[command.index("--output") + 1], ignore_errors=True)
    log_path = directory / "log"
    with log_path.open("w") as log_file:
        measurement = measure_command(["env", f"PGA_OUTPUT={directory}", *command], log_file)
    if measurement.exit_code:
        raise SystemExit(f"{command_line} failed:\n{log_path.read_text()}")
    result = f"{measurement.seconds:.1f} s, {measurement.peak_gb:.1f} GB"
    print(directory.name, name, result, file=sys.stderr)
    return result


def main(
    articles: str,
    dialogs: str,
    directory: Path,
    sizes: list[int] = [1, 100, 10_000],  # noqa: B006
) -> None:
    """DIRECTORY caches the outputs and results, so that it resumes. Empty it after a change."""
    directory = directory.absolute()
    if shlex.quote(str(directory)) != str(directory):
        raise SystemExit(f"{directory} would need shell quoting. Choose a simpler path.")
    texts = (document.text for document in Corpus(articles, limit=200).iter_documents())
    small_models = save_small_models(texts, directory / "small")

    rows: dict[str, JsonObject] = {}
    for count, length in product(sizes, ("short", "long")):
        case_directory = directory / f"{count}-{length}"
        case_directory.mkdir(exist_ok=True)
        _write_inputs(articles, dialogs, count, length == "short", case_directory)
        for name, command_line in _build_commands(case_directory, count, small_models).items():
            result_path = case_directory / f"{name}.txt"
            if not result_path.exists():
                result_path.write_text(_time_command(name, command_line, case_directory))
            row = rows.setdefault(name, {"command": name})
            row[f"{count:,} {length}"] = result_path.read_text()
    print(format_table(list(rows.values())))


if __name__ == "__main__":
    typer.run(main)
