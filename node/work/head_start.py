"""A cache in front of `findings.examine`, filled while the listener is still making an image durable."""

from pathlib import Path

from boneage.inference.assessor import Assessor
from boneage.node.ledger.jobs import Job
from boneage.node.runtime.node import Node
from boneage.node.work.findings import Examined, Request, examine


class HeadStart:
    """What one draft gave, be that a finding or an error. Nothing is stored until its job is held."""

    def __init__(self, node: Node, assessor: Assessor, spool_name: str) -> None:
        self._key: object = spool_name, assessor
        self._request = Request(node.spool.incoming / Path(spool_name).name, node.policy, timings={"wait": 0.0})
        self._outcome: Examined | Exception | None
        try:
            (self._outcome,) = examine(assessor, [self._request])
        except FileNotFoundError:  # the listener is through with the draft, so the job reads the kept file
            self._outcome = None
        except Exception as error:
            self._outcome = error

    def result_for(self, job: Job, assessor: Assessor) -> Examined | None:
        """None unless it is this job's. An error is raised now, where it counts against the job."""
        if (job.image.spool_name, assessor) != self._key or job.image.outcome is not None:
            return None
        self._key = None  # a retry starts from the file
        if isinstance(self._outcome, Exception):
            raise self._outcome
        job.timings.update(self._request.timings)
        return self._outcome
