"""Arguments of the commands that start from a bundle."""

from pathlib import Path
from typing import Annotated

import typer

from boneage.inference.engines import EngineKind

ModelFolder = Annotated[Path | None, typer.Option(help="A bundle's folder.", show_default="the shipped bundle")]
EngineName = Annotated[EngineKind, typer.Option(help="What runs the networks.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
