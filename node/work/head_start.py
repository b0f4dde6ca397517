"""Reads and assesses an image while the listener is making it durable. Nothing is stored until its job is held."""

from dataclasses import dataclass
from pathlib import Path

from boneage.inference.assessment import Assessment
from boneage.inference.assessor import Assessor
from boneage.inference.radiograph import Radiograph
from boneage.inference.refusal import Refusal
from boneage.node.runtime.node import Node
from boneage.node.work.fingerprint import read_with_fingerprint
from boneage.node.work.timing import timed


@dataclass(frozen=True)
class HeadStart:
    spool_name: str
    assessor: Assessor
    image: Radiograph | Refusal
    fingerprint: bytes | None
    finding: Assessment | Refusal | None
    """None where the reading itself ended in a refusal."""
    timings: dict[str, float]


def take(node: Node, assessor: Assessor, spool_name: str) -> HeadStart:
    """Raises `FileNotFoundError` once the listener is through with the draft."""
    timings = {"wait": 0.0}
    with timed("read", timings):
        image, fingerprint = read_with_fingerprint(node.spool.incoming / Path(spool_name).name, node.policy)
    finding = None
    if isinstance(image, Radiograph):
        with timed("assess", timings):
            (finding,) = assessor.assess_batch([image])
    return HeadStart(spool_name, assessor, image, fingerprint, finding, timings)
