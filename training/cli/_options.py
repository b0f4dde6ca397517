"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from boneage.inference.engines import EngineKind

Images = Annotated[Path, typer.Argument(help="A folder of DICOM, PNG or JPEG images.", exists=True, file_okay=False)]
Labels = Annotated[Path, typer.Option(help="CSV or xlsx: image, sex and bone age.", exists=True, dir_okay=False)]
LabelColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--label-column",
        metavar="HEADING",
        help="The column of bone ages. Repeat it for several readers, whose mean is the label.",
        show_default="the one headed as a bone age",
    ),
]
RECIPE = typer.Option(help="A TOML file, or the name of a recipe such as gpu or paper.")
ModelFolder = Annotated[Path | None, typer.Option(help="A bundle's folder.", show_default="the shipped bundle")]
EngineName = Annotated[EngineKind, typer.Option(help="What runs the networks.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
