"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Images = Annotated[Path, typer.Argument(help="A folder of DICOM, PNG or JPEG images.", exists=True, file_okay=False)]
Labels = Annotated[Path, typer.Option(help="CSV or xlsx: image, sex and bone age.", exists=True, dir_okay=False)]
RecipeName = Annotated[str | None, typer.Option(help="A TOML file, or the name of a recipe such as gpu or paper.")]
