"""`boneage worker`"""

import typer

from boneage.node.cli._options import Config
from boneage.node.cli._service import HealthHost, HealthPort, start


def worker(config: Config = None, health_port: HealthPort = None, health_host: HealthHost = "127.0.0.1") -> None:
    """Assess queued images. Any number may share one ledger."""
    from boneage.node.runtime.heartbeat import Role, recording_failed_start
    from boneage.node.work.worker import run_worker

    node = start("worker", config, health_host, health_port)
    with recording_failed_start(node, Role.WORKER):
        raise typer.Exit(run_worker(node))
