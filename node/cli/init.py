"""`boneage init`"""

from pathlib import Path
from typing import Annotated

import typer

from boneage.node.cli._options import DEFAULT_CONFIG, Config
from boneage.node.errors import NodeError


def init(
    config: Config = None,
    pacs: Annotated[str | None, typer.Option(metavar="AET@HOST:PORT", help="Where reports go.")] = None,
    sender: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AET@ADDRESS", help="A modality or PACS that may send. It opens the listener. Repeatable."
        ),
    ] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Folder for images and the ledger.")] = None,
) -> None:
    """Write a configuration file, with every setting explained."""
    from boneage.node.settings.template import configuration

    config = config or DEFAULT_CONFIG
    text = configuration(pacs, sender or (), data_dir)
    try:
        config.parent.mkdir(parents=True, exist_ok=True)
        config.touch(mode=0o600, exist_ok=False)  # passwords may be added to it
        config.write_text(text, encoding="utf-8")
    except FileExistsError:
        raise NodeError(f"{config} already exists, and is left as it is.") from None
    except OSError as error:
        raise NodeError(f"Cannot write {config}: {error.strerror}") from None
    then = "Next" if pacs else "Name your PACS under [[destinations]]. Then"
    print(f"Wrote {config}. {then}: boneage check --config {config}")
