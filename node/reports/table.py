"""A result as a row of a table."""

from boneage.inference.regions import Region
from boneage.node.clinic.result import Result
from boneage.node.reports import wording

COLUMNS = (
    *("outcome", "bone_age_months", "interval_low_months", "interval_high_months", "mature", "below_validated_range"),
    *("sex", "age_months", "sd_score", "verdict", "adult_height_cm", "patient_id", "accession_number", "study_date"),
    *("reason", "message", "model_id"),
    *("at_or_below", "difference_months", "standard_months", "sd_table"),
    *("adult_height_low_cm", "adult_height_high_cm", "height_cm", "height_sd_score", "height_centile"),
    *("target_height_cm", *(f"{region}_months" for region in Region), "notes"),
)
_COPIED = (
    *("outcome", "bone_age_months", "sex", "age_months", "difference_months", "sd_score", "verdict"),
    *("height_cm", "adult_height_cm", "target_height_cm"),
)


def cells(result: Result) -> dict[str, object]:
    """By `COLUMNS`. A figure that is not given is None or absent, and so is a region's age that is only a bound."""
    row: dict[str, object] = {name: getattr(result, name) for name in _COPIED}
    header = result.header
    row |= {"patient_id": header.patient_id, "accession_number": header.accession_number, "study_date": header.taken_on}
    if result.refusal and result.bone_age_months is None:
        row |= {"reason": result.refusal.reason, "message": result.refusal.message}
    if estimate := result.estimate:
        row |= {
            name: getattr(estimate, name) for name in ("mature", "at_or_below", "below_validated_range", "model_id")
        }
        row["interval_low_months"], row["interval_high_months"] = estimate.interval_months
        row |= {f"{region}_months": months for region, months in estimate.region_ages_months.items()}
    if result.standard:
        row["standard_months"] = result.standard.months
    if result.sd_curve:
        row["sd_table"] = result.sd_curve.table_name
    if result.height:
        row |= {"height_sd_score": result.height.sd_score, "height_centile": result.height.centile}
    if result.adult_height_range_cm:
        row["adult_height_low_cm"], row["adult_height_high_cm"] = result.adult_height_range_cm
    return row | {"notes": " ".join([*wording.cautions(result), *wording.omissions(result)]) or None}
