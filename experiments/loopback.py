"""A Ray cluster of several real nodes, all on this machine's loopback address."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ray.cluster_utils import Cluster

from kbfactor.core.ray_workers import LOOPBACK, loopback_only

# Ray's own settings take half a minute to notice that a node has died.
_QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


@contextmanager
def loopback_cluster() -> Iterator[Cluster]:
    """Yield a cluster with no node yet. The first that is added is its head."""
    cluster = Cluster(shutdown_at_exit=False)
    try:
        yield cluster
    finally:
        cluster.shutdown()


def add_node(cluster: Cluster, core: int | None = None, **options: Any) -> Any:
    """Start a node that offers one core. With `core`, all its processes are pinned to that one."""
    if cluster.head_node is None:
        options["_system_config"] = _QUICK_HEALTH_CHECKS
    usual_cores = os.sched_getaffinity(0) if core is not None else None
    try:
        if core is not None:
            os.sched_setaffinity(0, {core})
        with loopback_only() as usual:
            return cluster.add_node(node_ip_address=LOOPBACK, **usual | options)
    finally:
        if usual_cores:
            os.sched_setaffinity(0, usual_cores)
