"""Pictures and PDFs for the browser, drawn when asked for from the stored result and the spooled image."""

from io import BytesIO

from PIL.Image import Image

from boneage.inference.radiograph import Radiograph
from boneage.inference.reading import read_radiograph
from boneage.node.clinic.result import Result
from boneage.node.console import blind, studies
from boneage.node.console.errors import NotFoundError
from boneage.node.ledger import studies as stored
from boneage.node.ledger.tables import ImageRow, ResultRow
from boneage.node.reports import hand, picture
from boneage.node.runtime.actor import Actor

_READING_SIZE = (1200, 1600)


def report_picture(actor: Actor, image_id: int) -> bytes:
    image, result = _shown(actor, image_id, "viewed")
    return _png(picture.draw(result, _radiograph(actor, image)))


def report_pdf(actor: Actor, image_id: int) -> bytes:
    from boneage.node.reports import pdf

    image, result = _shown(actor, image_id, "downloaded PDF", must_stand=True)
    return pdf.write(result, _radiograph(actor, image))


def radiograph(actor: Actor, image_id: int) -> bytes:
    """The whole plate, as it was sent."""
    with actor.node.ledger.reading() as session:
        image = studies.shown_image(session, studies.existing(session, image_id))
    actor.saw("viewed", image.study_id)
    return _png(hand.upright(_kept(actor, image), None, _READING_SIZE))


def blind_hand(actor: Actor, ticket: str) -> bytes:
    """Cut to the hand, since a plate may have a name or a birth date burned into it."""
    with actor.node.ledger.reading() as session:
        drawn = blind.held(session, actor.name, ticket)
        assessment = stored.result_of(session.get_one(ResultRow, drawn.result_id)).assessment
    assert assessment is not None
    return _png(hand.upright(_kept(actor, drawn.image), assessment.regions, _READING_SIZE))


def _shown(actor: Actor, image_id: int, action: str, must_stand: bool = False) -> tuple[ImageRow, Result]:
    with actor.node.ledger.reading() as session:
        study = studies.existing(session, image_id)
        if (report := stored.report(session, study.id)) is None:
            raise NotFoundError("This image has no report.")
        if must_stand and report.standing == "withdrawn":
            raise NotFoundError("This report no longer stands, and a copy on paper would not say so.")
        image, result = report.image, stored.present_result(session, study, report)
    actor.saw(action, study.id)
    return image, result


def _radiograph(actor: Actor, image: ImageRow) -> Radiograph | None:
    if image.spool_name is None:
        return None
    try:
        found = read_radiograph(actor.node.spool.path(image.spool_name), policy=None)
    except FileNotFoundError:  # retention came between
        return None
    return found if isinstance(found, Radiograph) else None


def _kept(actor: Actor, image: ImageRow) -> Radiograph:
    if (found := _radiograph(actor, image)) is None:
        raise NotFoundError("The image is no longer kept, or cannot be decoded. See the original in the PACS.")
    return found


def _png(image: Image) -> bytes:
    image.save(encoded := BytesIO(), "PNG", compress_level=1)
    return encoded.getvalue()
