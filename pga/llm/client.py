"""Sends all of a job's chat requests concurrently, and stores each answer as it arrives."""

import json
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pga.llm.answer_file import AnswerFile, get_answer_file_name
from pga.llm.endpoint import ChatEndpoint
from pga.llm.messages import ChatAnswer, DocumentPlans, DocumentRequests
from pga.llm.usage import UsageTracker
from pga.storage.base import Store

_READER_THREAD_COUNT = 16
# With spare threads, a request can start while another thread stores its answer.
_THREADS_PER_CONCURRENT_REQUEST = 2


@dataclass
class _DocumentState:
    """A document's answers so far, and its requests in flight."""

    answer_file: AnswerFile
    written_count: int = 0  # the number of answers in this client's last write of the file
    futures: dict[int, Future[None]] = field(default_factory=dict)  # by request index
    write_lock: threading.Lock = field(default_factory=threading.Lock)


class _QueuedRequest(NamedTuple):
    priority: int  # lower values are sent first
    document: DocumentRequests
    state: _DocumentState
    request_index: int


class ChatClient:
    """Thread-safe. The arguments and results of its public methods are picklable."""

    def __init__(
        self,
        endpoint: ChatEndpoint,
        concurrency: int,
        store: Store | None = None,
        retry_failed: bool = False,
    ) -> None:
        """Without a `store`, no answer is stored.

        With `retry_failed`, a document whose stored answers are all errors is requested again.
        """
        self._endpoint = endpoint
        self._store = store
        self._retry_failed = retry_failed
        self._thread_count = _THREADS_PER_CONCURRENT_REQUEST * concurrency
        self._request_pool = ThreadPoolExecutor(self._thread_count)
        self._request_slots = threading.Semaphore(concurrency)
        self._reader_pool = ThreadPoolExecutor(_READER_THREAD_COUNT)
        self._active_states: dict[str, _DocumentState] = {}  # by document key
        self._states_lock = threading.Lock()
        self._usage = UsageTracker(store)

    def load_stored_plans(self, keys: list[str]) -> list[DocumentPlans | None]:
        """Return the plans to which each document's existing answers belong, if it has any.

        A resumed job must reuse them, because planning in low precision is not reproducible.
        """
        return [
            DocumentPlans(state.answer_file.edus, state.answer_file.plans) if state else None
            for state in self._reader_pool.map(self._load_state, keys)
        ]

    def request_answers(self, batch: list[DocumentRequests]) -> list[list[ChatAnswer]]:
        """Return an answer to every request, sending only those that have no stored answer."""
        states = self._submit_requests(batch)
        try:
            for future in [future for state in states for future in state.futures.values()]:
                future.result()
        except BaseException as error:
            self._endpoint.stop(error)
            raise
        finally:
            self._usage.flush()
            with self._states_lock:
                for document in batch:
                    self._active_states.pop(document.key, None)
        return [
            [state.answer_file.answers[index] for index in range(len(document.requests))]
            for document, state in zip(batch, states, strict=True)
        ]

    def get_usage(self) -> dict[str, int]:
        """Return this client's counts of answers, tokens, summaries and each `AnswerError`."""
        return self._usage.get_counts()

    def close(self) -> None:
        """Send no more requests, and wait until the answers in flight are stored."""
        self._endpoint.stop("the job has ended.")
        self._request_pool.shutdown()
        self._usage.flush()

    def _submit_requests(self, batch: list[DocumentRequests]) -> list[_DocumentState]:
        keys = [document.key for document in batch]
        loaded_states = list(self._reader_pool.map(self._load_state, keys))
        states: list[_DocumentState] = []
        queue: list[_QueuedRequest] = []
        with self._states_lock:
            for document, loaded_state in zip(batch, loaded_states, strict=True):
                # A document is already active if the actor that first requested it has died.
                state = self._active_states.setdefault(
                    document.key, loaded_state or _create_state(document)
                )
                states.append(state)
                for index in range(len(document.requests)):
                    if index in state.answer_file.answers or index in state.futures:
                        continue
                    priority = len(queue)
                    if index == 0:
                        # Sent early, so that it fills the server's prefix cache for the others.
                        priority -= self._thread_count
                    queue.append(_QueuedRequest(priority, document, state, index))

            for request in sorted(queue, key=lambda request: request.priority):
                future = self._request_pool.submit(self._process_request, request)
                request.state.futures[request.request_index] = future
        return states

    def _process_request(self, queued: _QueuedRequest) -> None:
        with self._request_slots:
            answer = self._endpoint.request_answer(
                queued.document.requests[queued.request_index],
                # When only failed documents are retried, all of them may fail again.
                abort_on_repeated_errors=not self._retry_failed,
            )
        self._usage.record_answer(answer)
        queued.state.answer_file.answers[queued.request_index] = answer
        self._write_answers(queued.state)
        self._usage.flush_if_due()

    def _write_answers(self, state: _DocumentState) -> None:
        if not self._store:
            return
        # Answers that arrive during one write are stored together by the next.
        with state.write_lock:
            snapshot = replace(state.answer_file, answers=state.answer_file.answers.copy())
            if len(snapshot.answers) > state.written_count:
                content = json.dumps(snapshot.to_json()).encode()
                self._store.write(get_answer_file_name(snapshot.key), content)
                state.written_count = len(snapshot.answers)

    def _load_state(self, key: str) -> _DocumentState | None:
        if state := self._active_states.get(key):
            return state
        content = self._store.read(get_answer_file_name(key)) if self._store else None
        if not content:
            return None
        answer_file = AnswerFile.from_json(json.loads(content))
        if self._retry_failed and all(answer.error for answer in answer_file.answers.values()):
            return None
        return _DocumentState(answer_file)


def _create_state(document: DocumentRequests) -> _DocumentState:
    return _DocumentState(AnswerFile(document.key, document.edus, document.plans, answers={}))
