import pickle

from benchmarks.endpoint import make_completion, run_chat_server
from pga.config.settings import GenerationSettings
from pga.core.document import Document
from pga.pipeline.in_process_runner import InProcessRunner
from pga.recipes.generate import build_generate_pipeline
from tests import tiny

API_KEY = "sk-test-key"


def test_api_key_reaches_the_endpoint_but_not_the_pickled_pipeline(tiny_settings, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    with run_chat_server(lambda request: make_completion("the ferry rose")) as server:
        settings = tiny_settings | {"abstractor": "llm:tiny", "llm_url": server.url}
        pipeline = build_generate_pipeline(GenerationSettings(**settings, method="single"))
        [service] = pipeline.get_services()
        service.check_available()
        assert API_KEY.encode() not in pickle.dumps(pipeline)

        document = Document("a", tiny.make_article(0))
        InProcessRunner(pipeline).run([document])
    assert document.summary == "the ferry rose"
    assert {call.authorization for call in server.calls} == {f"Bearer {API_KEY}"}
