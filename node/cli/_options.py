"""What the commands that work on a node have in common."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from boneage.node.runtime.actor import Actor
    from boneage.node.runtime.node import Node
    from boneage.node.settings import Settings

DEFAULT_CONFIG = Path("boneage.toml")

Config = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", envvar="BONEAGE_CONFIG", help="The configuration file. By default boneage.toml, if it exists."
    ),
]


def config_path(config: Path | None) -> Path | None:
    return config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)


def read_settings(config: Path | None) -> "Settings":
    from boneage.node.settings import load_settings

    os.umask(0o077)  # whatever a command writes may hold patient data
    return load_settings(config_path(config))


def open_node(config: Path | None) -> "Node":
    from boneage.node.runtime import logs
    from boneage.node.runtime.node import Node

    settings = read_settings(config)
    logs.configure(settings.model_copy(update={"log_level": "warning"}))
    return Node.open(settings)


def administer(config: Path | None) -> "Actor":
    """Whoever can open the ledger administers it."""
    from boneage.node.ledger.accounts import Role
    from boneage.node.runtime.actor import Actor

    account = os.environ.get("SUDO_USER") or f"uid {os.getuid()}"
    return Actor(open_node(config), "(command line)", Role.ADMINISTRATOR, account)
