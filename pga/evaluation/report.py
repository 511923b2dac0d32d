"""Renders the report: one self-contained HTML file."""

import base64
import hashlib
import textwrap
from collections.abc import Collection, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from pga.core.document import Document, DocumentKey
from pga.core.json_types import JsonObject
from pga.evaluation.html import TEMPLATE_DIRECTORY, render_page
from pga.evaluation.plots import build_analysis_plots, build_score_plots
from pga.evaluation.systems import System, format_key
from pga.evaluation.tables import build_tables
from pga.metrics.rouge import compute_candidate_rouge
from pga.text.oracle import derive_plans

_PREVIEW_CHARACTERS = 400
_TITLE_CHARACTERS = 70


def choose_labels(systems: Sequence[System]) -> list[str]:
    """Return the runs' methods if those are distinct, else their directories, else their URLs."""
    methods = [system.settings["method"] for system in systems]
    urls = [system.name for system in systems]
    directory_names = [Path(url).name for url in urls]
    for labels in (methods, directory_names):
        if len(set(labels)) == len(labels):
            return labels
    return urls


def render_report(
    systems: dict[str, System],
    results: dict[str, JsonObject],
    browser_keys: Collection[DocumentKey],
    notes: list[str],
) -> str:
    """`systems` and `results` are keyed by label. The document browser shows `browser_keys`."""
    entries: dict[DocumentKey, JsonObject] = {}
    for label, system in systems.items():
        for document in system.iter_documents(browser_keys):
            entry = entries.setdefault(document.key, _build_browser_entry(document))
            entry["runs"][label] = _build_run_view(document)

    script = (TEMPLATE_DIRECTORY / "browser.js").read_text("utf-8")
    return render_page(
        "report.html",
        systems=systems,
        names=list(systems),
        notes=notes,
        tables=list(build_tables(results)),
        plots=[*build_score_plots(results), *build_analysis_plots(results)],
        signatures=next(iter(results.values())).get("signatures", {}),
        documents=list(entries.values()),
        script=script,
        # The page's content security policy allows only this script.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _build_browser_entry(document: Document) -> JsonObject:
    preview = document.text[:_PREVIEW_CHARACTERS]
    return {
        "name": format_key(document.key),
        "title": textwrap.shorten(preview, _TITLE_CHARACTERS, placeholder=" ..."),
        "reference": document.reference,
        "runs": {},
    }


def _build_run_view(document: Document) -> JsonObject:
    # EDUs are sent as texts, because JavaScript's offsets count UTF-16 code units.
    edu_texts = document.edu_texts()
    derived_plans = derive_plans(edu_texts, [candidate.text for candidate in document.candidates])
    candidates = [
        {
            "text": candidate.text,
            "perspective": candidate.perspective,
            "plan": candidate.plan,
            "derivedPlan": derived_plan,
            "score": None if candidate.score is None else f"{candidate.score:.3g}",
            "rouge": [f"{score:.1f}" for score in rouge_scores[:2]] if rouge_scores else None,
        }
        for candidate, derived_plan, rouge_scores in zip(
            document.candidates, derived_plans, _score_candidates(document), strict=True
        )
    ]
    unread_text = document.text[len(document.truncated_text) :]
    return {
        "edus": edu_texts,
        "unreadText": unread_text[:_PREVIEW_CHARACTERS],
        "candidates": candidates,
    }


def _score_candidates(document: Document) -> list[list[float] | None]:
    """Return each candidate's mean ROUGE over its perspective's references, if there are any."""
    scores: list[list[float] | None] = []
    for perspective, candidates in groupby(document.candidates, lambda item: item.perspective):
        texts = [candidate.text for candidate in candidates]
        references = document.get_references(perspective)
        if references:
            by_reference = [compute_candidate_rouge(texts, reference) for reference in references]
            scores += np.mean(by_reference, 0).tolist()
        else:
            scores += [None] * len(texts)
    return scores
