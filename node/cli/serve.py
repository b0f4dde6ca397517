"""`boneage serve`"""

from boneage.node.cli._options import Config, config_path, read_settings
from boneage.node.runtime.lifetime import termination


def serve(config: Config = None) -> None:
    """Run the whole node on this machine: listener, workers, sender and console."""
    from boneage.node.runtime import logs
    from boneage.node.runtime.supervisor import supervise

    settings = read_settings(config)
    logs.configure(settings, "supervisor")
    supervise(settings, config_path(config), termination())
