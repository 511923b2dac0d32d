"""Writes a release's data set card, README.md."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import yaml

from pga.config.presets import DATASET_PRESETS, is_licensed
from pga.core.json_types import JsonObject
from pga.release.output import ReleaseOutput

_TEMPLATE_PATH = Path(__file__).with_name("card.md.jinja")
# Punctuation that could start markup, and an underscore at the edge of a word.
_MARKUP_CHARACTER = re.compile(r"[^\w ./,=-]|(?<![^\W_])_|_(?![^\W_])")
_COLUMN_DESCRIPTIONS = {
    "id": "The document's id in its source.",
    "split": "Its split there, or null.",
    "document": "The whole text.",
    "document_sha256": "The SHA-256 of the text that is left out, in UTF-8.",
    "reference_sha256": "The same of its reference.",
    "licence": "The licence that the text is under.",
    "reference": "The source's own summary, or null.",
    "edus": "Its clauses: `start` and `end`, in characters of the text, and `sentence`.",
    "truncated": "Whether the text goes on past the last EDU, where the models did not read.",
    "candidates": "Best first: `text`, `plan` (indices into `edus`), the planner's `plan_score`, "
    "the re-ranker's `score`, `beam`, its index before ranking, `faithfulness`, from 0 to 1, "
    "and `support`. That lists the candidate's sentences: `start` and `end` in its `text`, the "
    "sentence's `faithfulness`, and `source_spans`, each a `start` and `end` in the document.",
    "summary": "The first candidate's text.",
    "prompt": "The instruction, with the text that the models read.",
    "chosen": "The better candidate.",
    "rejected": "The worse candidate.",
    "score_chosen": "The score by which it was chosen.",
    "score_rejected": "The score by which it was rejected.",
    "faithfulness_chosen": "The chosen candidate's faithfulness, from 0 to 1.",
    "faithfulness_rejected": "The rejected candidate's faithfulness.",
}


def write_card(
    output: ReleaseOutput,
    format: str,
    record: JsonObject,
    column_names: Iterable[str],
    **template_values: Any,
) -> None:
    environment = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["escape_markdown"] = _escape_markdown
    card = environment.from_string(_TEMPLATE_PATH.read_text("utf-8")).render(
        header=yaml.safe_dump(_build_front_matter(record), sort_keys=False),
        format=format,
        preset=DATASET_PRESETS.get(record["dataset"]),
        licensed=is_licensed(record["dataset"]),
        fields={
            name: _COLUMN_DESCRIPTIONS.get(name, "A column of the source.") for name in column_names
        },
        **record | template_values,
    )
    output.write("README.md", card.encode())


def _build_front_matter(record: JsonObject) -> JsonObject:
    """Return the metadata from which the hub and `datasets` find each split's files."""
    configs: list[JsonObject] = []
    for name, config in record["configs"].items():
        data_files = [
            {"split": split, "path": f"{config['folder']}/{split}/*.parquet"}
            for split in config["rows"]
        ]
        configs.append({"config_name": name, "data_files": data_files})
    configs[0]["default"] = True
    return {"task_categories": ["summarization"], "tags": ["synthetic", "pga"], "configs": configs}


def _escape_markdown(value: Any) -> str:
    """Names come from the user, and must not be rendered as Markdown or HTML."""
    return _MARKUP_CHARACTER.sub(lambda match: f"&#{ord(match[0])};", str(value))
