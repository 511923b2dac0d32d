import shutil
from itertools import accumulate, pairwise

import pytest
from playwright.sync_api import sync_playwright

from pga.core.document import Edu
from tests.tiny import make_candidate_set, save_run

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!-- {{ 7 * 7 }} &amp;"
EDUS = ["\U0001f6a2\U0001f6a2 The ferry rose, ", f"{MARKUP} ", "the old wall fell."]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def open_report(run_cli, browser, tmp_path):
    """Also checks that the page fetches nothing and raises nothing."""
    problems = []
    report_path = tmp_path / "new" / "report.html"

    def open_page(*runs, **options):
        result = run_cli("report", *runs, output=report_path, **options)
        assert result.exit_code == 0, result.output
        page = browser.new_page()
        page.on(
            "request",
            lambda request: request.url == report_path.as_uri() or problems.append(request),
        )
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.goto(report_path.as_uri())
        return page

    yield open_page
    assert not problems


def make_markup_document(*candidates):
    offsets = accumulate(map(len, EDUS), initial=0)
    edus = [Edu(start, end, 0) for start, end in pairwise(offsets)]
    text = "".join(EDUS) + " The rest."
    return make_candidate_set(MARKUP, f"Wall fell {MARKUP}", *candidates, text=text, edus=edus)


def test_choosing_a_candidate_highlights_plan_and_markup_stays_text(open_report, tmp_path):
    documents = [
        make_markup_document(("the ferry rose", (0,)), (MARKUP, (1, 2))),
        make_candidate_set("b", "x", ("x", ())),
    ]
    baseline_documents = [
        make_candidate_set("b", "x", ("y", ())),
        make_markup_document(("the old wall fell", ())),
    ]
    page = open_report(
        save_run(tmp_path / "<b>a  run", documents),
        save_run(tmp_path / "other", baseline_documents),
    )

    def get_texts(selector):
        return page.locator(selector).all_text_contents()

    assert get_texts("#source .planned") == EDUS[:1]
    page.click("#candidates button:nth-child(2)")
    assert get_texts("#source .planned") == EDUS[1:]
    assert get_texts("#candidates [aria-pressed=true] span") == [MARKUP]
    assert get_texts("#reference, #unread") == [f"Wall fell {MARKUP}", " The rest.\u2026"]
    page.select_option("#run", "other")
    assert (get_texts("#source .planned"), get_texts("#source .derived")) == ([], EDUS[2:])
    page.select_option("#document", index=1)
    assert get_texts("#candidates span") == ["y"]
    assert [text.rpartition(": ")[0] for text in get_texts("#document option")] == [MARKUP, "b"]
    assert get_texts(".key") == ["<b>a  run", "other"]
    assert (page.title(), page.locator("img, b").count()) == ("pga report", 0)
    assert page.locator("svg polyline").count() == 7 * 2
    assert "gain" in get_texts("table")[0]


def test_a_large_run_without_references_shows_a_stated_sample(open_report, tmp_path):
    rows = [
        make_candidate_set(f"doc-{seed}", None, ("the ferry", (0,)), seed=seed)
        for seed in range(60)
    ]
    page = open_report(save_run(tmp_path / "run", rows, shard_size=20), rows=12, documents=5)
    notes = page.text_content("#notes")
    assert "a random 12 of 60 rows" in notes and "a random 5 of 12" in notes
    assert "no reference: 60" in notes
    assert page.locator("#document option").count() == 5
    assert page.locator("svg").count() == 5


def test_a_report_never_replaces_a_file_of_another_kind(run_cli, tmp_path):
    result = run_cli("report", str(tmp_path), output=tmp_path / "articles.jsonl")
    assert "ends in .html" in result.output
