"""The column roles of dialog inputs."""

from collections.abc import Collection
from dataclasses import dataclass

from pga.readers.columns import Columns

DIALOG_ID_NAMES = (
    "dialog_id",
    "conversation_id",
    "chat_id",
    "ticket_id",
    "thread_id",
    "session_id",
)


@dataclass(frozen=True)
class DialogColumns(Columns):
    """Applies to a record for a whole dialog, to a record for one message, and to a nested turn."""

    default_names = {  # noqa: RUF012
        "turns": ("turns", "messages"),
        "text": ("text", "message", "body", "content", "utterance"),
        "id": (*DIALOG_ID_NAMES, "id"),
        "speaker": ("speaker", "role", "author", "sender", "from"),
        "time": ("time", "timestamp", "datetime", "created", "created_at", "sent_at"),
        "date": ("date",),
        "split": ("split",),
        "summaries": ("summaries",),
        "summary": ("summary",),
        "labels": ("labels",),
        "customer": ("customer_summary",),
        "agent": ("agent_summary",),
    }
    configurable_roles = ("text", "id", "speaker", "time")
    content_roles = ("text", "turns")

    speaker: str | None = None
    time: str | None = None

    def _match_role(self, role: str, names: Collection[str]) -> list[str]:
        # A column named `id` identifies the record. It is preferred if the record is a whole
        # dialog; if the record is a message, a column such as `chat_id` is preferred.
        matches = super()._match_role(role, names)
        is_whole_dialog = bool(super()._match_role("turns", names))
        preferred_matches = [
            name for name in matches if (name.strip().lower() == "id") == is_whole_dialog
        ]
        return preferred_matches or matches
