"""Rejects an output that would be lost together with one node of the cluster."""

from pathlib import Path

import psutil

from actors.cluster.resources import is_multi_node
from pga.core.errors import ErrorCode, PgaError
from pga.storage.factory import is_s3_url

_NETWORK_FILE_SYSTEM_PREFIXES = (
    "nfs",
    "lustre",
    "cifs",
    "smb",
    "gpfs",
    "ceph",
    "beegfs",
    "wekafs",
    "fuse.",
)


def check_output_is_shared(url: str) -> None:
    """Raise if `url` is on a local disk and the connected cluster may have several nodes."""
    if is_s3_url(url) or not is_multi_node():
        return
    if not _get_file_system_type(Path(url).resolve()).startswith(_NETWORK_FILE_SYSTEM_PREFIXES):
        raise PgaError(
            f"{url} is on one node's local disk, and this cluster has or may get several nodes. "
            "Set `output` and PGA_OUTPUT to an s3:// URL, or to a directory on a network file "
            "system.",
            ErrorCode.INVALID_SETTING,
        )


def _get_file_system_type(path: Path) -> str:
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)
    ]
    if not mounts:
        return ""
    # Of several mounts at the same path, the last one is in effect.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype
