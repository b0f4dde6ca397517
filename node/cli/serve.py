"""`boneage serve`"""

from boneage.node.cli._options import Config, config_path, read_settings
from boneage.node.lifetime import termination


def serve(config: Config = None) -> None:
    """Run the whole node on this machine: listener, workers, sender and console."""
    from boneage.node import logs
    from boneage.node.supervisor import supervise

    settings = read_settings(config)
    logs.configure(settings, "supervisor")
    supervise(settings, config_path(config), termination())
