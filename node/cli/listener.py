"""`boneage listener`"""

from boneage.node.cli._options import Config
from boneage.node.cli._service import HealthHost, HealthPort, start
from boneage.node.runtime.lifetime import termination


def listener(config: Config = None, health_port: HealthPort = None, health_host: HealthHost = "127.0.0.1") -> None:
    """Receive images by C-STORE. Any number may share one ledger."""
    from boneage.node.intake.listener import run_listener

    run_listener(start("listener", config, health_host, health_port), termination())
