"""Copies models from the driver's disk to the other nodes, through Ray's object store."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import ray

from actors.cluster.resources import is_multi_node
from pga.hub.local_cache import get_or_fetch_model
from pga.hub.model_files import list_model_files
from pga.hub.model_ref import ModelRef, ModelSource

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 128 * 2**20

# The chunks of each file, by its path relative to the parent of the model's directory.
_ModelFiles = dict[str, list[ray.ObjectRef]]


@dataclass
class ModelBroadcast:
    """Create it on the driver, pass it to a worker, and call `materialize` there."""

    driver_node_id: str
    files_by_model: dict[ModelRef, _ModelFiles] = field(default_factory=dict)

    @classmethod
    def from_refs(cls, refs: Iterable[ModelRef]) -> "ModelBroadcast":
        """Upload the local models among `refs`. Each node downloads the others by itself."""
        broadcast = cls(ray.get_runtime_context().get_node_id())
        if not is_multi_node():
            return broadcast
        for ref in {ref for ref in refs if ref.source is ModelSource.LOCAL}:
            logger.info("Broadcasting the model %s to the cluster", ref.name)
            model_path = Path(ref.name)
            broadcast.files_by_model[ref] = {
                str(path.relative_to(model_path.parent)): _upload_file(path)
                for path in list_model_files(model_path)
            }
        return broadcast

    def materialize(self) -> None:
        """Write the models to this node's model cache, unless they are already on the node."""
        if ray.get_runtime_context().get_node_id() == self.driver_node_id:
            return
        for ref, files in self.files_by_model.items():
            get_or_fetch_model(ref.revision, partial(_download_files, files))


def _upload_file(path: Path) -> list[ray.ObjectRef]:
    with path.open("rb") as file:
        return [ray.put(chunk) for chunk in iter(lambda: file.read(_CHUNK_BYTES), b"")]


def _download_files(files: _ModelFiles, directory: Path) -> None:
    for relative_path, chunk_refs in files.items():
        path = directory / relative_path
        path.parent.mkdir(exist_ok=True)
        with path.open("wb") as file:
            file.writelines(map(ray.get, chunk_refs))
