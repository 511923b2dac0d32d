"""The chat client and endpoint against a mock server."""

import email.utils
import json
import logging
import pickle
import time

import pytest

from benchmarks.endpoint import Reply, make_completion, run_chat_server
from pga.core.document import Edu, Plan
from pga.core.errors import ErrorCode, PgaError
from pga.llm import endpoint
from pga.llm.client import ChatClient
from pga.llm.endpoint import ChatEndpoint
from pga.llm.messages import AnswerError, ChatRequest, DocumentPlans, DocumentRequests
from pga.storage.factory import open_store

API_KEY = "sk-very-secret"
SUCCESS = make_completion("Good.")


@pytest.fixture
def server():
    with run_chat_server(lambda _: SUCCESS) as server:
        yield server


def make_error(status, message="No.", *headers):
    return Reply({"error": {"message": message}}, status, headers)


def make_requests(key, request_count):
    """Return a document whose prompts are "KEY 0", "KEY 1" and so on."""
    requests = [
        ChatRequest(f"{key} {index}", temperature=0.3, top_p=1, max_tokens=9, seed=index)
        for index in range(request_count)
    ]
    return DocumentRequests(key, edus=[], plans=[], requests=requests)


def make_client(server, concurrency=1, requests_per_minute=None, **options):
    chat_endpoint = ChatEndpoint(server.url, "model", API_KEY, requests_per_minute)
    return ChatClient(chat_endpoint, concurrency, **options)


def queue_replies(server, *replies):
    """Make the server send `replies` in order, and then `SUCCESS`."""
    pending_replies = iter(replies)
    server.handler = lambda _: next(pending_replies, SUCCESS)


@pytest.mark.parametrize(
    ("reply", "expected_text", "expected_error"),
    [
        (make_completion("<think>Hm.</think> Summary: <e>It rose.</e>\n"), "It rose.", None),
        (make_completion("I'm sorry, but I can't help with that."), None, AnswerError.REFUSED),
        (make_completion("**I'm afraid I can't help with that.**"), None, AnswerError.REFUSED),
        (make_completion("As an aide, he left."), "As an aide, he left.", None),
        (make_completion("I can't sleep, she says."), "I can't sleep, she says.", None),
        (make_completion("<think>So"), None, AnswerError.CUT_OFF),
        (make_completion("It ro", "model_length"), None, AnswerError.CUT_OFF),
        (make_completion(None, refusal="No."), None, AnswerError.REFUSED),
        (make_completion("Some", "content_filter"), None, AnswerError.REFUSED),
        (make_error(400, "It broke the content policy."), None, AnswerError.REFUSED),
        (make_completion(" \n"), None, AnswerError.EMPTY),
        (make_completion("It ro", "length"), None, AnswerError.CUT_OFF),
        (make_error(400, "The maximum context length is 8 tokens."), None, AnswerError.TOO_LONG),
    ],
)
def test_only_complete_answer_gives_summary(server, reply, expected_text, expected_error):
    queue_replies(server, reply)
    [[answer]] = make_client(server).request_answers([make_requests("a", 1)])
    assert answer.text == expected_text
    assert answer.error == expected_error
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("status", "make_header", "min_wait_seconds"),
    [
        (429, lambda: ("Retry-After", "1.2"), 1.2),
        (500, lambda: ("retry-after-ms", "1200"), 1.2),
        (503, lambda: ("Retry-After", email.utils.formatdate(time.time() + 2.2, usegmt=True)), 1.1),
    ],
)
def test_retry_honours_retry_after_header(server, status, make_header, min_wait_seconds):
    def fail_first_request(_):
        return SUCCESS if server.calls else make_error(status, "Busy.", make_header())

    server.handler = fail_first_request
    [[answer]] = make_client(server).request_answers([make_requests("a", 1)])
    assert answer.text == "Good."
    first_call, second_call = server.calls
    assert second_call.start_time - first_call.end_time >= min_wait_seconds


def test_excessive_retry_after_stops_client(server):
    queue_replies(server, make_error(429, "Busy.", ("Retry-After", "4000")))
    with pytest.raises(PgaError, match="a wait of 4,000 seconds"):
        make_client(server).request_answers([make_requests("a", 1)])


def test_retry_warning_omits_api_key(server, caplog):
    queue_replies(server, make_error(429, f"{API_KEY} is busy.", ("Retry-After", "0")))
    with caplog.at_level(logging.WARNING, "pga"):
        make_client(server).request_answers([make_requests("a", 1)])
    assert "status 429" in caplog.text
    assert API_KEY not in caplog.text


def test_status_429_delays_every_request(server):
    queue_replies(server, make_error(429, "Busy.", ("Retry-After", "1")))
    client = make_client(server, concurrency=2, requests_per_minute=200)
    client.request_answers([make_requests("a", 3)])
    assert server.calls[1].start_time - server.calls[0].end_time >= 1


def test_concurrency_is_limited(server):
    def reply_slowly(_):
        time.sleep(0.2)
        return SUCCESS

    server.handler = reply_slowly
    client = make_client(server, concurrency=3)
    client.request_answers([make_requests("a", 5), make_requests("b", 4)])
    assert server.get_max_concurrency() == 3


def test_request_rate_is_limited(server):
    client = make_client(server, concurrency=8, requests_per_minute=600)
    start_time = time.monotonic()
    client.request_answers([make_requests("a", 8)])
    assert time.monotonic() - start_time >= 0.7


@pytest.mark.parametrize(
    "reply",
    [
        make_error(401, f"Wrong key {API_KEY}."),
        make_error(404),
        make_error(400),
        make_error(429, "insufficient_quota"),
        make_error(307, "Moved.", ("Location", "/elsewhere")),
    ],
)
def test_fatal_error_stops_all_requests_and_hides_api_key(server, reply):
    server.handler = lambda _: reply
    with pytest.raises(PgaError, match=f"failed: .*{reply.status}") as error_info:
        make_client(server).request_answers([make_requests("a", 50)])
    assert error_info.value.code == ErrorCode.ENDPOINT_ERROR
    assert len(server.calls) <= 2
    assert API_KEY not in str(error_info.getrepr(chain=True, style="native"))


@pytest.mark.parametrize(
    ("status", "expected_error"), [(500, AnswerError.SERVER_ERROR), (400, AnswerError.REJECTED)]
)
def test_prompt_that_always_fails_does_not_affect_others(server, status, expected_error):
    error_reply = make_error(status, "Oops.", ("Retry-After", "0"))
    server.handler = lambda request: error_reply if "a 0" in str(request) else SUCCESS
    [answers] = make_client(server).request_answers([make_requests("a", 2)])
    assert [answer.error for answer in answers] == [expected_error, None]


@pytest.mark.parametrize("status", [400, 429, 500])
def test_server_outage_stops_client_without_failing_prompts(server, status, monkeypatch):
    monkeypatch.setattr(endpoint, "_RETRY_TIMEOUT_SECONDS", 0.6)
    error_reply = make_error(status, "No.", ("Retry-After", "0"))
    server.handler = lambda _: error_reply if server.calls else SUCCESS
    client = make_client(server)
    with pytest.raises(PgaError, match=str(status)):
        client.request_answers([make_requests("a", 3)])
    assert client.get_usage()["answers"] == 1


def test_plain_http_bypasses_proxy(server, monkeypatch):
    with run_chat_server(lambda _: SUCCESS) as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        make_client(server).request_answers([make_requests("a", 1)])
    assert len(server.calls) == 1
    assert proxy.calls == []


def test_client_switches_to_max_completion_tokens_when_required(server):
    queue_replies(server, make_error(400, "Use 'max_completion_tokens' instead."))
    make_client(server).request_answers([make_requests("a", 2)])
    assert [call.request.get("max_completion_tokens") for call in server.calls] == [None, 9, 9]


def test_stored_answers_are_reused_unless_failed_document_is_retried(server, tmp_path):
    store = open_store(tmp_path)
    batch = [make_requests("a", 1), make_requests("b", 3)]
    queue_replies(server, make_completion(""), SUCCESS, make_error(401))
    interrupted_client = make_client(server, store=store)
    with pytest.raises(PgaError):
        interrupted_client.request_answers(batch)
    interrupted_client.close()

    server.calls.clear()
    answers_by_document = make_client(server, store=store).request_answers(batch)
    assert [len(answers) for answers in answers_by_document] == [1, 3]
    assert [call.request["messages"][0]["content"] for call in server.calls] == ["b 1", "b 2"]

    answers_by_document = make_client(server, store=store, retry_failed=True).request_answers(batch)
    assert answers_by_document[0][0].text == "Good."
    assert len(server.calls) == 3


def test_answer_and_usage_files_use_stored_keys(server, tmp_path):
    store = open_store(tmp_path)
    plans = DocumentPlans([Edu(0, 5, 0)], [Plan((0,), -0.5, candidate_count=2)])
    document = make_requests("a", 2)._replace(edus=plans.edus, plans=plans.plans)
    server.handler = lambda request: make_completion("") if "a 1" in str(request) else SUCCESS
    answers = make_client(server, store=store).request_answers([document])
    assert pickle.loads(pickle.dumps(answers)) == answers

    answer_name, usage_name = store.list_names()
    assert answer_name == "answers/ca/978112ca1bbdcafac231b39a23dc4d.json"
    tokens = {"prompt_tokens": 100, "completion_tokens": 7}
    assert json.loads(store.read(answer_name)) == {
        "document": "a",
        "edus": [[0, 5, 0]],
        "plans": [[[0], -0.5, 2]],
        "answers": {
            "0": {"text": "Good.", "fault": None, **tokens},
            "1": {"text": None, "fault": "an empty answer", **tokens},
        },
    }
    assert json.loads(store.read(usage_name)) == {
        "answers": 2,
        "prompt_tokens": 200,
        "completion_tokens": 14,
        "summaries": 1,
        "an empty answer": 1,
    }
    assert make_client(server, store=store).load_stored_plans(["a", "b"]) == [plans, None]
