"""Readers' own ages: the only truth by which the node judges a model or trains one."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session, aliased

from boneage.inference.assessment import Scale
from boneage.node.ledger.readings import ReadingKind, ReadingRow
from boneage.node.ledger.tables import ImageRow, ResultRow, Standing

CHILD = func.coalesce(func.nullif(ImageRow.patient_id, ""), ImageRow.study_uid)
"""Without the issuer, which a PACS may add: taking two children for one leaks nothing across a split."""


class Label(NamedTuple):
    image_id: int
    child: str
    scanner: str
    sex: str
    months: float
    blind: bool
    model_id: str | None
    model_months: float | None
    """What the model of the day said of this image, for this sex. Its "at or above" agrees with any older age."""


def labels(session: Session, scale: Scale, *where: ColumnElement[bool]) -> dict[int, Label]:
    """By image: the latest blind reading if it has one, else the latest correction.

    An accepted age is the model's own output, and an age read for another sex or scale is of another question.
    """
    read, standing = aliased(ResultRow), aliased(ResultRow)
    assessment = read.document["assessment"]
    query = (
        select(ImageRow.id, CHILD, ImageRow.scanner, standing.sex, ReadingRow.months, ReadingRow.kind, read.model_id)
        .add_columns(assessment["bone_age_months"].as_float(), assessment["sex"].as_string())
        .add_columns(assessment["mature"].as_boolean())
        .select_from(ReadingRow)
        .join(ImageRow, ImageRow.id == ReadingRow.image_id)
        .join(read, read.id == ReadingRow.result_id)
        .join(standing, (standing.image_id == ImageRow.id) & (standing.standing == Standing.CURRENT))
        .where(ReadingRow.kind != ReadingKind.ACCEPTED, read.sex == standing.sex, standing.sex != "")
        .where(read.document["scale"].as_string() == scale.value, *where)
        .order_by(ReadingRow.kind == ReadingKind.BLIND, ReadingRow.id)
    )
    found = {}
    for image_id, child, scanner, sex, months, kind, model_id, said, model_sex, mature in session.execute(query):
        model_months = None if model_sex != sex else max(said, months) if mature else said
        found[image_id] = Label(
            image_id, child, scanner, sex, months, kind is ReadingKind.BLIND, model_id, model_months
        )
    return found
