from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Literal

import typer

from boneage.inference.bundle import Bundle
from boneage.inference.engines import BUNDLE_CACHE
from boneage.training.errors import TrainingError


def export(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    engine: Annotated[Literal["tensorrt", "openvino", "openvino-fp32"], typer.Option(help="The engine to build for.")],
    gpu: Annotated[
        str | None,
        typer.Option(metavar="SM75", help="Build for cards of this compute capability. This machine needs no GPU."),
    ] = None,
) -> None:
    """Compile a bundle's engines into its folder, for this machine or for a named GPU."""
    from boneage.inference import Assessor
    from boneage.inference.engines.ahead_of_time import build_for

    if gpu is not None and engine != "tensorrt":
        raise TrainingError("--gpu goes with --engine tensorrt.")
    opened, folder = Bundle.open(bundle), bundle / BUNDLE_CACHE
    # An engine starts even where it cannot be saved, and here that would pass for success.
    folder.mkdir(exist_ok=True)
    TemporaryFile(dir=folder).close()
    if gpu is None:
        assessor = Assessor(opened, engine, cache_dir=folder)
        print(f"{assessor.engine_name} passed the probes of {opened.model_id}. Its engines are in {folder}.")
    else:
        users = build_for(gpu, [bundle / name for name in opened.manifest.files if name.endswith(".onnx")], folder)
        print(
            f"The engines of {opened.model_id} for {users} are in {folder}. "
            "They have not been run: a worker checks them against the probes when it starts."
        )
