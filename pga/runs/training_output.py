"""The output directory of a training: the best model so far, and a checkpoint to resume from."""

import logging
from collections.abc import Collection
from pathlib import Path

from pga.core.errors import ErrorCode, PgaError
from pga.core.json_types import JsonObject
from pga.runs.run import Run

logger = logging.getLogger(__name__)

CHECKPOINT_DIRECTORY = "checkpoint"

_RECORD_NAME = "training.json"


class TrainingOutput(Run):
    """Like any run, it stores its settings and rejects a job whose config differs from them."""

    def read_record(self) -> JsonObject | None:
        """Return `training.json`, which describes the best model, or None if there is none yet."""
        return self.read_json(_RECORD_NAME)

    def is_finished(self) -> bool:
        record = self.read_record() or {}
        return bool(record.get("finished"))

    def save_best_model(self, model_directory: Path, record: JsonObject) -> None:
        # `config.json` is copied last, so a directory that has one holds a complete model.
        for path in sorted(model_directory.iterdir(), key=lambda path: path.name == "config.json"):
            self.store.write(path.name, path.read_bytes())
        self.store.write_json(_RECORD_NAME, record)
        logger.info("Saved the best model so far to %s", self.url)

    def mark_finished(self, record: JsonObject | None = None) -> JsonObject:
        """Store `record`, by default the current one, as finished. Then delete the checkpoint."""
        record = record or self.read_record()
        if record is None:
            raise PgaError(
                "No validation score was finite. Lower `learning_rate`.", ErrorCode.NON_FINITE
            )
        finished_record = record | {"finished": True}
        self.store.write_json(_RECORD_NAME, finished_record)
        self.delete_checkpoint_files()
        return finished_record

    def delete_checkpoint_files(self, retained_names: Collection[str] = ()) -> None:
        for name in self.store.list_names(CHECKPOINT_DIRECTORY):
            if name not in retained_names:
                self.store.delete(name)
        self.store.delete_partial_files()

    def delete(self) -> None:
        # The record is deleted first, so an interrupted deletion never looks like a model.
        self.store.delete(_RECORD_NAME)
        self.store.clear()
