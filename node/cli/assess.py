"""`boneage assess`: bone ages for files and folders, with no node running."""

import gc
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from boneage.node.clinic.forms import DEFAULT_FORMS, Form
from boneage.node.errors import NodeError

if TYPE_CHECKING:
    from boneage.node.cli._assess_output import Writer


def assess(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", exists=True, readable=False, help="DICOM, PNG or JPEG; or folders."),
    ],
    sex: Annotated[
        Literal["F", "M"] | None,
        typer.Option(case_sensitive=False, help="For files that state none. One that states the other is refused."),
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="BUNDLE", help="By default, the shipped bundle.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each file.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row for each file here.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each file's report into this folder.")] = None,
    form: Annotated[
        list[Form] | None, typer.Option(help="What --out writes; may be repeated. By default sr and picture.")
    ] = None,
    engine: Annotated[
        Literal["auto", "openvino", "tensorrt"], typer.Option(help="auto takes TensorRT where it finds a GPU.")
    ] = "auto",
) -> None:
    """Give the bone age of each hand radiograph, or the reason why there is none."""
    gc.disable()  # for one file most of the time goes to imports, which leave no garbage
    from boneage.inference import Assessor, Sex
    from boneage.inference.bulk import assess_files
    from boneage.inference.bundle import BundleError
    from boneage.inference.engines import EngineError
    from boneage.inference.memory import reuse_image_buffers
    from boneage.inference.reading import read_radiograph
    from boneage.inference.reading.files import looks_like_an_image
    from boneage.node.cli import _assess_output as output

    if form and out is None:
        raise NodeError("--form says what --out writes. Give --out DIR as well.")
    reuse_image_buffers()
    os.umask(0o077)  # reports and tables hold patient data
    warnings.filterwarnings("ignore", module="pydicom")  # its warnings quote the header
    try:
        names = _names(files)
        # As in `--csv *.dcm`, where the table's name was forgotten.
        if csv is not None and csv.is_file() and looks_like_an_image(csv):
            raise NodeError(f"--csv would overwrite {csv}, which is an image.")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(read_radiograph, next(iter(names)))  # imports its decoders while the engines load
            assessor = Assessor(model, engine)
        gc.freeze()
        gc.enable()
        with ExitStack() as stack:
            writers: list[Writer] = [stack.enter_context(output.table(csv))] if csv else []
            if out is not None:
                writers.append(output.ReportFolder(out, names, tuple(form or DEFAULT_FORMS)))
            writers.append(
                output.print_json if as_json else output.print_line if len(names) > 1 else output.print_report
            )
            for finding in assess_files(assessor, names, Sex(sex) if sex else None):
                entry = output.Entry(finding)
                for write in writers:
                    write(entry)
    except BrokenPipeError:
        raise  # as under `head`, which Typer ends quietly
    except (BundleError, EngineError, FloatingPointError, OSError) as error:
        raise NodeError(str(error)) from error


def _names(files: list[Path]) -> dict[Path, Path]:
    """Each image, with its path below the folder that it was found in."""
    from boneage.inference.reading import find_images
    from boneage.node.cli._assess_output import REPORT_MARK

    names: dict[Path, Path] = {}
    for given in files:
        if not given.is_dir():
            names[given] = Path(given.name)
            continue
        found = {path: path.relative_to(given) for path in find_images(given) if REPORT_MARK not in path.suffixes}
        if not found:
            raise NodeError(f"There is no DICOM, PNG or JPEG file in {given}.")
        names |= found
    return names
