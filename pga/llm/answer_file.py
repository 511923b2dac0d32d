"""The file in which a run stores one document's answers, so that none is requested twice."""

import hashlib
from dataclasses import dataclass
from typing import Self

from pga.core.document import Edu, Plan
from pga.core.json_types import JsonObject
from pga.llm.messages import AnswerError, ChatAnswer


def get_answer_file_name(key: str) -> str:
    digest = hashlib.sha256(key.encode()).hexdigest()
    return f"answers/{digest[:2]}/{digest[2:32]}.json"


@dataclass(frozen=True)
class AnswerFile:
    key: str
    edus: list[Edu]
    plans: list[Plan]
    answers: dict[int, ChatAnswer]  # by request index

    def to_json(self) -> JsonObject:
        return {
            "document": self.key,
            "edus": [[edu.start, edu.end, edu.sentence] for edu in self.edus],
            "plans": [[list(plan.edus), plan.score, plan.candidate_count] for plan in self.plans],
            "answers": {
                str(index): _serialize_answer(answer) for index, answer in self.answers.items()
            },
        }

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(
            key=stored["document"],
            edus=[Edu(start, end, sentence) for start, end, sentence in stored["edus"]],
            plans=[
                Plan(tuple(edu_indices), score, candidate_count)
                for edu_indices, score, candidate_count in stored["plans"]
            ],
            answers={
                int(index): _deserialize_answer(answer)
                for index, answer in stored["answers"].items()
            },
        )


def _serialize_answer(answer: ChatAnswer) -> JsonObject:
    return {
        "text": answer.text,
        "fault": answer.error.value if answer.error else None,
        "prompt_tokens": answer.prompt_tokens,
        "completion_tokens": answer.completion_tokens,
    }


def _deserialize_answer(stored: JsonObject) -> ChatAnswer:
    return ChatAnswer(
        text=stored["text"],
        error=AnswerError(stored["fault"]) if stored["fault"] else None,
        prompt_tokens=stored["prompt_tokens"],
        completion_tokens=stored["completion_tokens"],
    )
