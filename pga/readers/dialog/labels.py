"""Reads the reference summaries of dialogs, from their records or from a separate table."""

from typing import Any

from pga.core.document import PERSPECTIVES, Label
from pga.core.errors import ErrorCode, PgaError
from pga.readers.columns import Columns, make_missing_column_error
from pga.readers.dialog.columns import DIALOG_ID_NAMES
from pga.readers.dispatch import read_location
from pga.readers.record import Record
from pga.readers.values import parse_id, parse_list, parse_text


class _LabelColumns(Columns):
    default_names = {  # noqa: RUF012
        "id": ("id", *DIALOG_ID_NAMES),
        "customer": ("customer", "customer_summary"),
        "agent": ("agent", "agent_summary"),
    }
    configurable_roles = ()
    content_roles = PERSPECTIVES


_LABEL_COLUMNS = _LabelColumns()


def parse_inline_labels(value_by_role: dict[str, Any], location: str) -> list[Label]:
    """Return the non-blank labels in the record of a dialog or of a message."""
    label_objects = list(parse_list(value_by_role.get("summaries")))
    # These columns often contain other data, such as tags, so only label objects are used.
    for role in ("summary", "labels"):
        value = value_by_role.get(role)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and item.keys() & PERSPECTIVES:
                label_objects.append(item)
    summary_columns = {
        perspective: value_by_role[perspective]
        for perspective in PERSPECTIVES
        if perspective in value_by_role
    }
    if summary_columns:
        label_objects.append(summary_columns)
    labels = (_parse_label(label_object, location) for label_object in label_objects)
    return [label for label in labels if any(label)]


def _parse_label(values: dict[str, Any], location: str) -> Label:
    column_by_role = _LABEL_COLUMNS.resolve_roles(tuple(values), location)
    summaries = [
        values[column_by_role[perspective]] if perspective in column_by_role else None
        for perspective in PERSPECTIVES
    ]
    has_summary_column = column_by_role.keys() & PERSPECTIVES
    if not has_summary_column or any(isinstance(summary, dict | list) for summary in summaries):
        raise ValueError("a summary must have a text for customer or agent")
    customer, agent = ((parse_text(summary) or "").strip() for summary in summaries)
    return Label(customer or None, agent or None)


class LabelTable:
    """A table with the columns id, customer and agent. A dialog may have several rows."""

    def __init__(self, location: str, id_column: str | None = None) -> None:
        """`id_column` is the dialogs' id column, which is also used here if the table has it."""
        self.location = location
        self._labels_by_id: dict[str, list[Label]] = {}
        observed_roles: set[str] = set()
        observed_columns: dict[str, None] = {}  # an ordered set
        for record in read_location(location, _LABEL_COLUMNS, notes=[]):
            column_by_role = _LABEL_COLUMNS.resolve_roles(tuple(record.values), record.location)
            if id_column and id_column in record.values:
                column_by_role["id"] = id_column
            observed_roles.update(column_by_role)
            observed_columns.update(dict.fromkeys(record.values))
            try:
                self._add_record(record, column_by_role)
            except ValueError as error:
                raise PgaError(
                    f"{record.location}: {error}. Fix that label.", ErrorCode.INVALID_INPUT
                ) from error

        if not self._labels_by_id:
            raise PgaError(
                f"{location} contains no label. It needs rows with id, customer and agent.",
                ErrorCode.INVALID_INPUT,
            )
        for perspective in PERSPECTIVES:
            if perspective not in observed_roles:
                raise make_missing_column_error(perspective, location, observed_columns)
        self._unused_ids = set(self._labels_by_id)

    def _add_record(self, record: Record, column_by_role: dict[str, str]) -> None:
        if record.error:
            raise ValueError(record.error.message)
        if "id" not in column_by_role:
            raise make_missing_column_error("id", record.location, record.values)
        label = _parse_label(record.values, record.location)
        if not any(label):
            return
        dialog_id = parse_text(record.values[column_by_role["id"]])
        if not dialog_id:
            raise ValueError("the row has no id")
        self._labels_by_id.setdefault(parse_id(dialog_id), []).append(label)

    def get_labels(self, dialog_id: str) -> list[Label]:
        """Return the dialog's labels, and mark them as used."""
        key = parse_id(dialog_id)
        self._unused_ids.discard(key)
        return self._labels_by_id.get(key, [])

    def check_unused_labels(self, notes: list[str]) -> None:
        """Call after all dialogs are read. Report unused ids in `notes`, or raise if all are."""
        if not self._unused_ids:
            return
        unused_count = len(self._unused_ids)
        example_id = min(self._unused_ids)
        if unused_count == len(self._labels_by_id):
            raise PgaError(
                f"No dialog has any of the {unused_count:,} ids in {self.location}, "
                f"such as {example_id!r}. Check `id_column`.",
                ErrorCode.INVALID_INPUT,
            )
        notes.append(
            f"There is no dialog for {unused_count:,} of the ids in {self.location}, "
            f"such as {example_id!r}."
        )
