"""`boneage restore`"""

from pathlib import Path
from typing import Annotated

import typer

from boneage.node.cli._options import Config, administer


def restore(
    backup: Annotated[Path, typer.Argument(help="A folder that `boneage backup` wrote.")], config: Config = None
) -> None:
    """Fill a new, stopped node from a backup. Once it is started, the work that was pending completes."""
    from boneage.node.admin import backup as backups

    actor = administer(config)
    print(f"Restored. {backups.restore(actor.node, backup)}\nStart the node.")
    with actor.node.ledger.writing() as session:
        actor.did(session, "restored", detail=str(backup))
