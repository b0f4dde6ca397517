from pathlib import Path
from typing import Annotated, Literal

import typer

from boneage.inference.engines import BUNDLE_CACHE


def export(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    engine: Annotated[Literal["tensorrt", "openvino"], typer.Option()],
) -> None:
    """Compile a bundle's engines for this machine, into its folder, and check them against PyTorch's answers."""
    from boneage.inference import Assessor

    assessor = Assessor(bundle, engine, cache_dir=bundle / BUNDLE_CACHE)
    print(
        f"{assessor.engine_name} passed the probes of {assessor.model_id}. Its engines are in {bundle / BUNDLE_CACHE}."
    )
