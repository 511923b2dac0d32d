"""Saves and loads the state from which a training resumes."""

import logging
from collections.abc import Iterable

import safetensors.torch

from pga.core.errors import ErrorCode, PgaError
from pga.runs.training_output import CHECKPOINT_DIRECTORY, TrainingOutput
from pga.training.state_dict import StateDict

logger = logging.getLogger(__name__)

# A checkpoint has one file for each of these states, with a tensor for each parameter.
WEIGHTS = "weights"
ADAM_MOMENTS = ("exp_avg", "exp_avg_sq")

_LATEST_NAME = f"{CHECKPOINT_DIRECTORY}/latest.json"


class CheckpointManager:
    """Keeps only the latest checkpoint. Its tensors are unsharded, so any world size can resume."""

    def __init__(self, output: TrainingOutput) -> None:
        self._output = output

    def get_latest_step(self) -> int:
        """Return the step of the latest complete checkpoint, or 0 if there is none."""
        latest = self._output.read_json(_LATEST_NAME)
        return latest["step"] if latest else 0

    def save(self, step: int, states: Iterable[tuple[str, StateDict]]) -> None:
        """The previous checkpoint stays valid until every file of this one is written."""
        store = self._output.store
        retained_names = {_LATEST_NAME}
        for state_name, tensors in states:
            file_name = _get_file_name(step, state_name)
            store.write(file_name, safetensors.torch.save(tensors))
            retained_names.add(file_name)
        # "drawn" records that the validation rows were drawn at random, which they always are.
        store.write_json(_LATEST_NAME, {"step": step, "drawn": True})
        self._output.delete_checkpoint_files(retained_names)
        logger.info("Saved the checkpoint of step %d in %s", step, self._output.url)

    def load(self, step: int, state_name: str) -> StateDict:
        file_name = _get_file_name(step, state_name)
        try:
            return safetensors.torch.load(self._output.store.read(file_name) or b"")
        except safetensors.SafetensorError as error:
            raise PgaError(
                f"{file_name} in {self._output.url} is missing or corrupt. Restore it, or delete "
                f"{CHECKPOINT_DIRECTORY}/ there to restart from the first step.",
                ErrorCode.CORRUPT_DATA,
            ) from error


def _get_file_name(step: int, state_name: str) -> str:
    return f"{CHECKPOINT_DIRECTORY}/{step:08d}-{state_name}.safetensors"
