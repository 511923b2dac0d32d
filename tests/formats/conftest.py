import json
import shlex
import shutil
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from jobs.cli import app
from tests.formats.stored import FIXTURE_DIRECTORY

HUB_COMMIT = "0123456789abcdef0123456789abcdef01234567"
# The second name is the backbone of the shipped heads, which `runs/planned-*` records but skips.
HUB_MODELS = ("pga-tests/tiny-bart", "facebook/bart-large-cnn")


@pytest.fixture(scope="module")
def hub_cache(tmp_path_factory):
    """Serve `models/tiny-bart` under each of HUB_MODELS from an offline, temporary hub cache."""
    root = tmp_path_factory.mktemp("caches")
    for name in HUB_MODELS:
        repository = root / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(
            FIXTURE_DIRECTORY / "models/tiny-bart", repository / "snapshots" / HUB_COMMIT
        )
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(HUB_COMMIT)
    with pytest.MonkeyPatch.context() as monkeypatch:
        # huggingface_hub reads the environment on import, so only Ray workers see the variables.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(root / "hub"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("pga.models.registry.DEFAULT_MODEL_REVISION", HUB_COMMIT)
        monkeypatch.setenv("HF_HUB_CACHE", str(root / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(root))
        yield


@pytest.fixture(scope="module")
def cluster(hub_cache):
    """One embedded Ray cluster for a module. Its workers inherit the `hub_cache` environment."""
    from actors.cluster.connection import connect

    # The cluster outlives each command, so worker logs would appear in a later command's output.
    with connect(log_to_driver=False):
        yield


@pytest.fixture(autouse=True)
def working_directory(hub_cache, tmp_path, monkeypatch):
    """Run each test in its own copy of the fixtures."""
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "copy")
    monkeypatch.chdir(directory)
    monkeypatch.setenv("PGA_OUTPUT", str(directory / "runs"))


class ChatHandler(BaseHTTPRequestHandler):
    """Answer with the request's seed and the prompt's CRC, or refuse if 5 divides the seed."""

    def do_GET(self):
        self.send_json({"data": []})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        seed, checksum = request["seed"], zlib.crc32(request["messages"][0]["content"].encode())
        text = f"The ferry carried {seed} books and {checksum} birds."
        message = {"content": text if seed % 5 else "I cannot do that."}
        usage = {"prompt_tokens": 100, "completion_tokens": 7}
        self.send_json({"choices": [{"finish_reason": "stop", "message": message}], "usage": usage})

    def send_json(self, body):
        content = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def chat_server(monkeypatch):
    """A chat endpoint on loopback. `requests` lists the completion requests that it received."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler, bind_and_activate=False) as server:
        server.requests, server.request_queue_size = [], 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_command(chat_server):
    """Run a `pga` command line in this process, check its exit code and return its stdout."""

    def run(command, exit_code=0, include_stderr=False):
        command = command.replace("$LLM_URL", f"http://127.0.0.1:{chat_server.server_port}/v1")
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output if include_stderr else result.stdout

    return run
