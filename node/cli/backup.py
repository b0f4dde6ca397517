"""`boneage backup`"""

from pathlib import Path
from typing import Annotated

import typer

from boneage.node.cli._options import Config, administer


def backup(out: Annotated[Path, typer.Argument(help="A new folder.")], config: Config = None) -> None:
    """Copy the ledger, the kept images and the models, as of one moment. The node may be running."""
    from boneage.node.admin.backup import back_up

    actor = administer(config)
    contents = back_up(actor.node, out)
    print(f"Backed up to {out}. {contents}\nIt holds patient data, and not the configuration.")
    with actor.node.ledger.writing() as session:
        actor.did(session, "backed up", detail=str(out))
    if contents.faults:
        typer.echo(" ".join([*contents.faults, "Check data_dir."]), err=True)
        raise typer.Exit(1)
