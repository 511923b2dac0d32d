"""Starts a worker node on loopback: `python -m tests.faults.worker_node ADDRESS GPU_COUNT`.

It starts the node as `ray.cluster_utils` does, because `ray start` would listen on the network.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

READY_MESSAGE = "The node is ready."
_OBJECT_STORE_BYTES = 256 * 2**20

if __name__ == "__main__":
    parameters = RayParams(
        gcs_address=sys.argv[1],
        node_ip_address="127.0.0.1",
        num_cpus=1,
        num_gpus=int(sys.argv[2]),
        object_store_memory=_OBJECT_STORE_BYTES,
        min_worker_port=0,
        max_worker_port=0,
        include_log_monitor=False,
        dashboard_agent_listen_port=0,
        no_monitor=True,
    )
    node = Node(parameters, head=False)
    print(READY_MESSAGE)
    signal.pause()
