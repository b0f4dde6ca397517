"""`boneage sender`"""

from boneage.node.cli._options import Config
from boneage.node.cli._service import HealthHost, HealthPort, start
from boneage.node.runtime.lifetime import termination


def sender(config: Config = None, health_port: HealthPort = None, health_host: HealthHost = "127.0.0.1") -> None:
    """Deliver reports, and apply retention. Any number may share one ledger."""
    from boneage.node.delivery.sender import run_sender

    run_sender(start("sender", config, health_host, health_port), termination())
