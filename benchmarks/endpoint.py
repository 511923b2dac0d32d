"""A mock chat server on the loopback interface, which records the requests that it receives."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from typing import Any, NamedTuple

from pga.core.json_types import JsonObject

_SHUTDOWN_POLL_SECONDS = 0.05


class Reply(NamedTuple):
    body: JsonObject
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


class RecordedCall(NamedTuple):
    request: JsonObject
    authorization: str  # the value of the Authorization header
    start_time: float
    end_time: float


def make_completion(text: str | None, finish_reason: str = "stop", **message: Any) -> Reply:
    choice = {"finish_reason": finish_reason, "message": {"content": text, **message}}
    return Reply({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}})


@dataclass
class ChatServer:
    handler: Callable[[JsonObject], Reply]  # called with the body of each completion request
    url: str = ""
    api_key: str | None = None  # if set, every other key is rejected
    calls: list[RecordedCall] = field(default_factory=list)

    def get_max_concurrency(self) -> int:
        """Return the largest number of calls that were in progress at the same time."""
        starts = [(call.start_time, 1) for call in self.calls]
        ends = [(call.end_time, -1) for call in self.calls]
        return max(accumulate(change for _, change in sorted(starts + ends)))


class _HttpServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, chat_server: ChatServer) -> None:
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.chat_server = chat_server


class _RequestHandler(BaseHTTPRequestHandler):
    server: _HttpServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        empty_model_list = Reply({"data": []})
        self._send_reply(self._get_authentication_error() or empty_model_list)

    def do_POST(self) -> None:
        chat_server = self.server.chat_server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        start_time = time.monotonic()
        reply = self._get_authentication_error() or chat_server.handler(request)
        chat_server.calls.append(
            RecordedCall(request, self.headers["Authorization"], start_time, time.monotonic())
        )
        self._send_reply(reply)

    def log_message(self, *_: Any) -> None:
        """Disable the access log."""

    def _get_authentication_error(self) -> Reply | None:
        api_key = self.headers["Authorization"].removeprefix("Bearer ")
        if self.server.chat_server.api_key in (None, api_key):
            return None
        return Reply({"error": {"message": f"Wrong key {api_key}."}}, 401)

    def _send_reply(self, reply: Reply) -> None:
        content = json.dumps(reply.body).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in reply.headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def run_chat_server(handler: Callable[[JsonObject], Reply]) -> Iterator[ChatServer]:
    chat_server = ChatServer(handler)
    with _HttpServer(chat_server) as http_server:
        chat_server.url = f"http://127.0.0.1:{http_server.server_port}/v1"
        thread = threading.Thread(
            target=http_server.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True
        )
        thread.start()
        try:
            yield chat_server
        finally:
            http_server.shutdown()
