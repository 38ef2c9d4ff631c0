import os
import signal
import socket
from pathlib import Path

import pytest

# A shell's background job starts with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module")
def isolated():
    """Ray probes the network as it starts, so it may start only where there is none."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs scripts/loopback-only")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module")
def cluster(isolated):
    """Two nodes of two processors each, which this process has joined."""
    import ray
    from ray.cluster_utils import Cluster

    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    head = {"num_cpus": 2, "include_dashboard": False, "_system_config": quick}
    nodes = Cluster(initialize_head=True, head_node_args=head)
    nodes.add_node(num_cpus=2)
    ray.init(nodes.address)
    yield nodes
    ray.shutdown()
    nodes.shutdown()
