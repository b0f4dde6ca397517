"""`boneage restore`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from boneage.node.cli._options import Config, administer, read_settings
from boneage.node.errors import NodeError


def restore(
    backup: Annotated[Path | None, typer.Argument(help="A folder that `boneage backup` wrote.")] = None,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="The ledger is lost and there is no backup: begin with an empty one.")
    ] = False,
    config: Config = None,
) -> None:
    """Fill a stopped node from a backup. Once it is started, the work that was pending completes."""
    from boneage.node.admin import backup as backups

    if bool(backup) == afresh:
        raise NodeError("Name the backup's folder or, if there is none, give --afresh.")
    with closing(backups.open_for_restore(read_settings(config))) as node:
        contents = backups.restore(node, backup) if backup else backups.begin_afresh(node)
    print(f"Restored. {contents}" if backup else "The ledger is empty: earlier results are now in the PACS only.")
    if contents.set_aside:
        print(
            f"The spool held files that this ledger does not know, and they are now in {contents.set_aside}.\n"
            "Some may never have been reported: send those to the node again, then delete the folder."
        )
    print("Start the node.")
    actor = administer(config)
    with actor.node.ledger.writing() as session:
        actor.did(session, "restored" if backup else "began afresh", detail=str(backup or ""))
