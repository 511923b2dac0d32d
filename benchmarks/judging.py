"""Blind judging of summaries by a reader, since ROUGE cannot see a false or unreadable one.

`sheet` writes the documents with their summaries in random order. A reader who sees only that
file writes labels, and `score` totals them by system.
"""

import json
import random
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase

import typer

from benchmarks.batches import map_batches
from benchmarks.methods import DocumentsByMethod, merge_batches, run_methods
from pga.config.settings import GenerationSettings
from pga.core.document import Document
from pga.core.json_types import JsonObject
from pga.pipeline.stage import Stage
from pga.readers.corpus import Corpus
from pga.recipes.generate import build_generate_pipeline
from pga.stages.baseline import Baseline
from pga.stages.sampler import Sampler
from pga.text.grounding.sentences import get_source_sentences
from pga.text.overlap import compute_rouge_n

app = typer.Typer()

_BATCH_SIZE = 4
_LEAD_SENTENCES = 3
_LABEL_NAMES = ("false", "garbled", "unclear", "repetitive", "overall")
_INSTRUCTIONS = """\
Read each document. For each of its summaries, write one line of tab-separated values:
DOCUMENT, LETTER, false, garbled, unclear, repetitive, overall.

- false (0 or 1): the document contradicts or does not support it. This includes a pronoun that
  refers to the wrong person in the summary, and a lost negation or essential attribution.
- garbled (0 or 1): it has a broken word, broken grammar or an incomplete sentence. A missing
  final full stop does not count.
- unclear (0 or 1): a pronoun, "the X" or a connective refers to nothing in the summary.
- repetitive (0 or 1): it says the same thing twice.
- overall (1 to 5, where 5 is best): its value to a busy reader who needs the main points.
"""


@cache
def _build_stages() -> tuple[list[Stage], dict[str, list[Stage]]]:
    segmenter, sampler, *pga_stages = build_generate_pipeline(GenerationSettings()).stages
    top_beam = build_generate_pipeline(GenerationSettings(method="top-beam")).find_stage(Baseline)
    assert isinstance(sampler, Sampler) and top_beam is not None
    top_beam = replace(top_beam, model=sampler.model)
    return [segmenter, sampler], {"pga": pga_stages, "top-beam": [top_beam]}


def _generate_batch(documents: list[Document]) -> DocumentsByMethod:
    return run_methods(*_build_stages(), documents)


def _get_summaries(document: Document, top_beam: Document, rng: random.Random) -> dict[str, str]:
    lead_sentences = get_source_sentences(document.text, document.edus)[:_LEAD_SENTENCES]
    return {
        "pga, top-ranked": str(document.summary),
        "pga, a random candidate": rng.choice(document.candidates).text,
        "top-beam": str(top_beam.summary),
        "the first three sentences": document.text[: lead_sentences[-1].end],
    }


@app.command()
def sheet(input: str, directory: Path, articles: int | None = None, workers: int = 2) -> None:
    """Write sheet.txt for the reader and key.json for `score`. The command resumes."""
    documents = list(Corpus(input, limit=articles).iter_documents())
    results = merge_batches(
        map_batches(_generate_batch, documents, _BATCH_SIZE, directory, workers)
    )

    rng = random.Random(0)
    sections = [_INSTRUCTIONS]
    key: list[JsonObject] = []
    for number, pair in enumerate(zip(results["pga"], results["top-beam"], strict=True)):
        document = pair[0]
        summaries = {
            system: " ".join(text.split()) for system, text in _get_summaries(*pair, rng).items()
        }
        distinct_texts = list(dict.fromkeys(summaries.values()))
        rng.shuffle(distinct_texts)
        letters = dict(zip(distinct_texts, ascii_uppercase, strict=False))
        lines = [f"{letter}: {text}" for text, letter in letters.items()]
        header = f"===== DOCUMENT {number} ====="
        sections.append("\n".join([header, document.truncated_text, "\n--- summaries ---", *lines]))

        for system, text in summaries.items():
            measures = {"words": float(len(text.split()))}
            if document.reference:
                rouge1, rouge2 = 100 * compute_rouge_n([text], [document.reference])[0, 0]
                measures |= {"rouge1": rouge1, "rouge2": rouge2}
            key.append({"label_id": f"{number} {letters[text]}", "system": system, **measures})
    (directory / "sheet.txt").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    (directory / "key.json").write_text(json.dumps(key))


@app.command()
def score(directory: Path, labels: Path) -> None:
    """Print each system's means as one line of JSON. Every summary must have a label."""
    values_by_label_id = {}
    for line in labels.read_text(encoding="utf-8").splitlines():
        number, letter, *values = line.split("\t")
        label_values = map(float, values[: len(_LABEL_NAMES)])
        values_by_label_id[f"{number} {letter}"] = dict(
            zip(_LABEL_NAMES, label_values, strict=True)
        )

    rows_by_system = defaultdict(list)
    for entry in json.loads((directory / "key.json").read_text()):
        system, label_id = entry.pop("system"), entry.pop("label_id")
        rows_by_system[system].append(values_by_label_id[label_id] | entry)
    for system, rows in rows_by_system.items():
        names = dict.fromkeys(name for row in rows for name in row)
        means = {name: round(fmean(row[name] for row in rows if name in row), 3) for name in names}
        print(json.dumps({"system": system, "documents": len(rows), **means}))


if __name__ == "__main__":
    app()
