"""Times the product and its peers in one run, on the same cores: python -m tests.benchmarks"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from boneage.inference.bundle import Bundle
from tests.benchmarks import backlog_rows, library_rows, node_rows
from tests.benchmarks.inputs import Inputs
from tests.benchmarks.rig import Rig
from tests.benchmarks.table import figure, heading, row

# Those that load PyTorch into this process come last, since it also plays the PACS.
PARTS = {
    part.__name__: part
    for part in (
        *(node_rows.latency, node_rows.burst, node_rows.intake, node_rows.backfill, node_rows.idle),
        *(backlog_rows.archive, backlog_rows.ceiling),
        *(library_rows.assess, library_rows.networks, library_rows.training),
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="run only these parts")
    parser.add_argument("--share", type=float, default=1, help="of each row's images: 0.1 gives a quick look")
    parser.add_argument("--model", type=Path, help="a bundle, by default the shipped one")
    parser.add_argument("--work", type=Path, help="a folder on the disk to be timed, with 10 GB free")
    options = parser.parse_args()
    # An installed program starts from compiled bytecode, and so must both sides here.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Not the temporary folder by default: it may be in memory, where an fsync is free.
    with tempfile.TemporaryDirectory(prefix="boneage-benchmark-", dir=options.work or "/var/tmp") as folder:
        work = Path(folder).absolute()
        bundle = Bundle.open(options.model and options.model.absolute())
        rig = Rig(work, bundle, Inputs(work, max(round(8 * min(options.share * 4, 1)), 1)), options.share)
        cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
        print(f"{bundle.model_id} on {cores} {platform.machine()} cores (load {load:.1f}), with {rig.inputs.origin}")
        heading("Work", "boneage", "Against", "Takes", "Ratio", "Goal")
        notes = {}
        for name, part in PARTS.items():
            if name in options.only:
                part(rig, notes)
    if stages := notes.pop("stages", None):
        heading("Stage", "Takes", "Floor", "The floor is")
        for stage, measured_ms, floor_ms, what in stages:
            row(stage, f"{figure(measured_ms)} ms", f"{figure(floor_ms)} ms", what)
    if notes:
        heading("Also", "Measured")
        for note in notes.items():
            row(*note)


if __name__ == "__main__":
    main()
