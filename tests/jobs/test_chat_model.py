import json
import re
import time
from pathlib import Path

import pytest
import ray

from benchmarks.endpoint import Reply, make_completion, run_chat_server
from pga import PgaError, Summarizer
from pga.hub.resolver import resolve_model
from pga.runs.run import Run
from pga.stages.chat_abstractor import ChatAbstractor
from tests import tiny
from tests.jobs.test_generate import read_rows

API_KEY = "sk-very-secret"
LATENCY_SECONDS = 0.02


def echo_marked_text(request):
    """Answer with the marked EDUs of the prompt's last article."""
    article = request["messages"][0]["content"].rpartition("<article>")[2]
    time.sleep(LATENCY_SECONDS)
    if "forbidden" in article:
        return make_completion("I cannot do that.")
    marked_text = " ".join(re.findall("<e>(.*?)</e>", article))
    return make_completion(marked_text or f"Draw {request['seed']}.")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    with run_chat_server(echo_marked_text) as server:
        server.api_key = API_KEY
        yield server


@pytest.fixture
def settings(tiny_settings, server):
    return tiny_settings | {"abstractor": "llm:some/model", "llm_url": server.url}


@pytest.fixture
def corpus_path(tmp_path):
    rows = [
        {"text": tiny.make_article(seed, 4), "summary": tiny.make_article(seed, 1)}
        for seed in range(70)
    ]
    rows[1]["text"] = "forbidden " + rows[1]["text"]
    return tiny.write_jsonl(tmp_path / "a.jsonl", rows)


@pytest.mark.slow
def test_stopped_job_resumes_within_rate_limits_and_repeats_no_request(
    run_cli, settings, server, corpus_path, tmp_path, ray_cluster
):
    def run_out_of_credit(request):
        return echo_marked_text(request) if len(server.calls) < 40 else Reply({}, 402)

    output = tmp_path / "run"
    options = settings | {"input": corpus_path, "output": output, "llm_concurrency": 3}
    server.handler = run_out_of_credit
    result = run_cli("generate", **options)
    assert result.exit_code == 1 and "402" in result.output
    rejected_count = sum(call.end_time - call.start_time < LATENCY_SECONDS for call in server.calls)

    server.handler = echo_marked_text
    assert "a refusal: 4" in run_cli("generate", **options).output
    assert len(server.calls) - rejected_count == 70 * 4
    assert server.get_max_concurrency() == 3
    assert Run(output).read_manifest()["llm"] == {
        "answers": 280,
        "prompt_tokens": 28000,
        "completion_tokens": 1960,
        "summaries": 276,
        "a refusal": 4,
    }
    [failure] = Run(output).read_failures()
    assert re.fullmatch("the chat model .* a refusal.?", failure.reason)
    for row in read_rows(output):
        edu_texts = [row["document"][edu["start"] : edu["end"]].strip() for edu in row["edus"]]
        for candidate in row["candidates"]:
            assert candidate["text"] == " ".join(edu_texts[index] for index in candidate["plan"])

    assert run_cli("release", str(output), output=tmp_path / "release").exit_code == 0
    assert "| abstractor | some/model |" in (tmp_path / "release/README.md").read_text()

    ray_logs = Path(ray._private.worker._global_node.get_session_dir_path(), "logs")
    command_log = Path(re.search(r"log: (\S+)\)", run_cli("generate", **options).output)[1])
    paths = [command_log, *tmp_path.rglob("*"), *ray_logs.rglob("*")]
    assert not [path for path in paths if path.is_file() and API_KEY.encode() in path.read_bytes()]
    assert API_KEY not in str(ray._private.state.jobs())


def test_local_job_reuses_answers_while_isolating_a_bad_document(
    run_cli, settings, server, corpus_path, tmp_path, monkeypatch
):
    build_requests = ChatAbstractor._build_requests

    def fail_on_first_row(self, document):
        if document.id == "row-1":
            raise ZeroDivisionError
        return build_requests(self, document)

    monkeypatch.setattr(ChatAbstractor, "_build_requests", fail_on_first_row)
    monkeypatch.delattr("actors.cluster.connection.connect")
    result = run_cli("generate", input=corpus_path, limit=4, output=tmp_path / "run", **settings)
    assert result.exit_code == 0, result.output
    run = Run(tmp_path / "run")
    assert run.read_manifest()["llm"]["answers"] == len(server.calls) == 12
    assert len(run.store.list_names("answers")) == 3
    assert "ZeroDivision" in run.read_failures()[0].reason


def test_a_wrong_api_key_stops_the_job_before_ray_starts(
    run_cli, settings, server, corpus_path, tmp_path, monkeypatch
):
    monkeypatch.delattr("actors.cluster.connection.connect")
    server.api_key = "another"
    result = run_cli("generate", input=corpus_path, output=tmp_path / "run", **settings)
    assert result.exit_code == 1 and "Wrong key [key]" in result.output
    assert not server.calls


def test_a_dry_run_estimates_the_tokens_and_sends_no_text(
    run_cli, settings, server, corpus_path, tmp_path
):
    options = settings | {"input": corpus_path, "output": tmp_path / "run"}
    output = run_cli("generate", "--dry-run", **options).output
    assert "about 280 requests" in output and f"at most {280 * 256:,}" in output
    assert not server.calls

    summarizer = Summarizer(**settings)
    lines = Path(corpus_path).read_text().splitlines()[:9]
    summarizer.summarize([json.loads(line)["text"] for line in lines])
    prompts = [call.request["messages"][0]["content"] for call in server.calls]
    [model] = summarizer.pipeline.stages[0].get_resources().models
    expected_tokens = sum(map(len, model.tokenizer.encode_batch(prompts))) * 70 / 9
    estimated_tokens = int(re.search(r"([\d,]+) prompt tokens", output)[1].replace(",", ""))
    assert estimated_tokens == pytest.approx(expected_tokens, rel=0.15)


def test_each_method_uses_the_papers_sampling_and_the_same_exemplars(settings, server):
    sampling_by_method = {}
    unmarked_prompts = set()
    for method in ("single", "temperature", "nucleus", "pga"):
        server.calls.clear()
        [document] = Summarizer(method=method, **settings).summarize(tiny.make_article(0))
        request = server.calls[0].request
        sampling = (len(document.candidates), request["temperature"], request.get("top_p"))
        sampling_by_method[method] = sampling
        articles = request["messages"][0]["content"].partition("<article>")[2]
        unmarked_prompts.add(re.sub("</?e>", "", articles))
    assert sampling_by_method == {
        "single": (1, 0.3, None),
        "temperature": (4, 0.7, None),
        "nucleus": (4, 1, 0.8),
        "pga": (4, 0.3, None),
    }
    [prompt] = unmarked_prompts
    assert prompt.count("Summary: ") == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"llm_url": None}, "no default endpoint"),
        ({"llm_url": "https://me:secret@host/v1"}, "`llm_url` must .*OPENAI_API_KEY"),
        ({"method": "beam"}, "supports neither beam search"),
        ({"abstractor": "facebook/bart-base"}, "`llm_url` needs `abstractor=llm:MODEL`"),
    ],
)
def test_an_error_names_the_invalid_setting(settings, changes, message, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", settings["llm_url"])
    with pytest.raises(PgaError, match=message):
        Summarizer(**settings | changes)


def test_plan_lists_the_edus_and_summarizes_the_chosen_ones(
    run_cli, settings, tiny_settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "pga.models.registry.resolve_shipped_model", lambda kind: resolve_model(tiny_settings[kind])
    )
    text = tiny.make_article(0)
    text_path = tmp_path / "a.txt"
    text_path.write_text(text)
    options = {name: settings[name] for name in ("abstractor", "llm_url", "precision")}

    def run_plan(edus=None):
        return run_cli("plan", str(text_path), edus=edus, **options).output

    edu_texts = dict(line.split(None, 1) for line in run_plan().splitlines())
    assert " ".join(edu_texts.values()) == text
    assert run_plan("3, 0-1") == f"{edu_texts['0']} {edu_texts['1']} {edu_texts['3']}\n"
    assert f"EDUs 0 to {len(edu_texts) - 1}" in run_plan("99")
    assert "--edus is '2-1'" in run_plan("2-1")
    local_summarizer = Summarizer(**tiny_settings)
    assert local_summarizer.follow(text, [0]) != local_summarizer.follow(text, [2, 3])
