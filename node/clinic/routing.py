"""Which destinations get a report, in which forms, and which earlier reports it must name."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from boneage.node.clinic.forms import Form, ResultStatus
from boneage.node.clinic.result import Result

_STRUCTURED = (Form.SR, Form.ENHANCED_SR)


class Destination(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def forms(self) -> Sequence[Form]: ...
    @property
    def when(self) -> str: ...


class Sent(NamedTuple):
    """An object of an earlier report that has left the node."""

    report: Result
    form: Form
    confirmed: bool
    """False where no answer came, so that the destination may or may not hold it."""


class Route(NamedTuple):
    destination: str
    form: Form
    status: ResultStatus | None
    """For HL7 and FHIR."""


def routes(
    report: Result,
    destinations: Sequence[Destination],
    sent: Mapping[str, Sequence[Sent]],
    same_figures_as: str | None = None,
    to_archives: bool = True,
    past_order: bool = False,
) -> Iterator[Route]:
    """`sent` is by destination, oldest first. `same_figures_as` is the UID of the report that this one only signs."""
    for destination in destinations:
        earlier = sent.get(destination.name, ())
        final = any(each.report.signature for each in earlier)
        if report.withdrawn:
            informed = not earlier or (earlier[-1].report.withdrawn and earlier[-1].confirmed)
            wanted, status = not informed, ResultStatus.WITHDRAWN
        elif report.signature:
            wanted, status = True, ResultStatus.CORRECTED if final else ResultStatus.FINAL
        else:
            wanted, status = destination.when != "signed", ResultStatus.PRELIMINARY
        shown = {each.report.uid for each in earlier if each.form is Form.PICTURE and each.confirmed}
        for form in destination.forms if wanted else ():
            if not form.is_dicom:
                # A record that is final, as a past study's order is, cannot go back to preliminary.
                if not ((final or past_order) and status is ResultStatus.PRELIMINARY):
                    yield Route(destination.name, form, status)
            elif to_archives and not (form is Form.PICTURE and same_figures_as in shown):
                yield Route(destination.name, form, None)


def _held(sent: Sequence[Sent]) -> list[Result]:
    """The reports that one destination may hold, less those that a report which it surely holds has replaced."""
    replaced = {uid for each in sent if each.confirmed for uid in each.report.predecessor_uids}
    return list({each.report.uid: each.report for each in sent if each.report.uid not in replaced}.values())


def predecessors(destinations: Sequence[Destination], sent: Mapping[str, Sequence[Sent]]) -> list[Result]:
    """Oldest first. Archives can differ in what they hold, and each must find its own chain unbroken."""
    found: dict[str, Result] = {}
    for destination in destinations:
        # An SR may only name an SR that left, even where its picture got through without it.
        forms = [form for form in destination.forms if form in _STRUCTURED] or destination.forms
        objects = [each for each in sent.get(destination.name, ()) if each.form.is_dicom and each.form in forms]
        found |= {report.uid: report for report in _held(objects)}
    if not found:  # as after a destination is renamed
        structured = [each for objects in sent.values() for each in objects if each.form in _STRUCTURED]
        found = {report.uid: report for report in _held(structured)}
    return sorted(found.values(), key=lambda report: report.issued_at)
