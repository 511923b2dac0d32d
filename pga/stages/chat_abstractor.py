"""The stage in which a chat model generates the candidates."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pga.core.document import Candidate, Document, Plan
from pga.core.errors import ErrorCode
from pga.core.hashing import derive_seed, hash_values
from pga.core.json_types import JsonObject
from pga.llm.client import ChatClient
from pga.llm.endpoint import API_KEY_VARIABLE, ChatEndpoint
from pga.llm.messages import ChatAnswer, ChatRequest, DocumentRequests
from pga.llm.prompt import PromptTemplate
from pga.pipeline.batch_cache import BatchCache
from pga.pipeline.service import ServiceContext, ServiceSpec
from pga.pipeline.stage import Stage, StageContext, StageResources


class _SamplingParams(NamedTuple):
    temperature: float
    top_p: float


_LOW_TEMPERATURE = _SamplingParams(temperature=0.3, top_p=1.0)
_HIGH_TEMPERATURE = _SamplingParams(temperature=0.7, top_p=1.0)
_SAMPLING_BY_METHOD = {
    "pga": _LOW_TEMPERATURE,
    "single": _LOW_TEMPERATURE,
    "temperature": _HIGH_TEMPERATURE,
    "nucleus": _SamplingParams(temperature=1.0, top_p=0.8),
}
# A request's seed must fit a signed 32-bit integer.
_SEED_MODULUS = 2**31


@dataclass(frozen=True)
class ChatServiceSpec(ServiceSpec):
    """A job has one `ChatClient`, so that the concurrency and rate limits apply to all workers."""

    name = "chat"
    secret_variables = (API_KEY_VARIABLE,)

    url: str
    model_name: str
    concurrency: int
    requests_per_minute: float | None

    def check_available(self) -> None:
        self._create_endpoint(self.read_secrets()).check_connection()

    def start(self, context: ServiceContext) -> ChatClient:
        return ChatClient(
            self._create_endpoint(context.secrets),
            self.concurrency,
            store=context.store,
            retry_failed=context.retry_failed,
        )

    def _create_endpoint(self, secrets: Mapping[str, str]) -> ChatEndpoint:
        api_key = secrets[API_KEY_VARIABLE]
        return ChatEndpoint(self.url, self.model_name, api_key, self.requests_per_minute)


@dataclass(kw_only=True)
class ChatAbstractor(Stage):
    """Sends one request for each candidate."""

    name = "ChatAbstractor"

    service: ChatServiceSpec
    prompt: PromptTemplate
    exemplars_digest: str  # identifies the pool of the `Exemplars` stage
    method: str
    candidate_count: int
    max_tokens: int
    seed: int
    deduplicate: bool = False  # whether to drop an answer that repeats an earlier one
    _client: ChatClient = field(init=False, repr=False, compare=False)

    def get_config(self) -> JsonObject:
        config: JsonObject = {
            "method": self.method,
            "candidates": self.candidate_count,
            "seed": self.seed,
            "max_length": self.max_tokens,
        }
        if self.prompt.guided:
            config["guidance"] = "plan-last" if self.prompt.plan_last else "marked"
        config["llm"] = {
            "model": self.service.model_name,
            "prompt": f"{hash_values(self.prompt.source):x}",
            "exemplars": self.exemplars_digest,
        }
        return config

    def get_resources(self) -> StageResources:
        return StageResources(relative_cost=1.0, services=(self.service,))

    def setup(self, context: StageContext) -> None:
        self._client = context.services[self.service.name]

    def process_batch(self, documents: list[Document], cache: BatchCache) -> None:
        keys = [f"{document.split or ''}/{document.id}" for document in documents]
        self._restore_plans(documents, keys)
        batch = [
            DocumentRequests(key, document.edus, document.plans, self._build_requests(document))
            for key, document in zip(keys, documents, strict=True)
        ]
        for document, answers in zip(documents, self._client.request_answers(batch), strict=True):
            document.exemplars = []  # No later stage needs them.
            self._append_candidates(document, answers)

    def _restore_plans(self, documents: list[Document], keys: list[str]) -> None:
        """Reuse the plans of an interrupted job, so that its stored answers match the prompts."""
        for document, stored in zip(documents, self._client.load_stored_plans(keys), strict=True):
            if stored:
                document.edus = stored.edus
                document.plans = stored.plans
                document.truncated = document.edus[-1].end < len(document.text)

    def _get_plans(self, document: Document) -> list[Plan]:
        if self.prompt.guided:
            return document.plans
        return [Plan(edus=(), score=None, candidate_count=self.candidate_count)]

    def _build_requests(self, document: Document) -> list[ChatRequest]:
        requests: list[ChatRequest] = []
        for plan in self._get_plans(document):
            prompt_text = self.prompt.render(document, plan.edus, document.exemplars)
            for repeat_index in range(plan.candidate_count):
                sampling = _SAMPLING_BY_METHOD[self.method]
                if self.prompt.guided and repeat_index > 0:
                    sampling = _HIGH_TEMPERATURE  # A plan's further candidates should differ.
                request = ChatRequest(
                    prompt=prompt_text,
                    temperature=sampling.temperature,
                    top_p=sampling.top_p,
                    max_tokens=self.max_tokens,
                    seed=derive_seed(self.seed, document.id, len(requests)) % _SEED_MODULUS,
                )
                requests.append(request)
        return requests

    def _append_candidates(self, document: Document, answers: list[ChatAnswer]) -> None:
        request_plans = [
            plan for plan in self._get_plans(document) for _ in range(plan.candidate_count)
        ]
        for plan, answer in zip(request_plans, answers, strict=True):
            is_duplicate = any(candidate.text == answer.text for candidate in document.candidates)
            if not answer.text or (self.deduplicate and is_duplicate):
                continue
            candidate = Candidate(answer.text, plan.edus, plan.score, beam=len(document.candidates))
            document.candidates.append(candidate)

        if not document.candidates:
            [(most_common_error, _)] = Counter(answer.error for answer in answers).most_common(1)
            document.mark_failed(
                f"the chat model gave no summary, but {most_common_error}", ErrorCode.ENDPOINT_ERROR
            )
