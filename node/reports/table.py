"""Results as the rows of a CSV file."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from boneage.inference.spreadsheet import as_text
from boneage.node.clinic.result import Result

COLUMNS = (
    *("outcome", "bone_age_months", "interval_low_months", "interval_high_months", "mature", "below_validated_range"),
    *("sex", "age_months", "sd_score", "verdict", "adult_height_cm", "patient_id", "accession_number", "study_date"),
    *("reason", "message", "model_id"),
)


def cells(result: Result) -> dict[str, object]:
    row: dict[str, object] = {
        name: getattr(result, name) for name in ("outcome", "bone_age_months", "sex", "age_months")
    }
    header = result.header
    row |= {"patient_id": header.patient_id, "accession_number": header.accession_number, "study_date": header.taken_on}
    if result.refusal and result.bone_age_months is None:
        row |= {"reason": result.refusal.reason, "message": result.refusal.message}
    if estimate := result.estimate:
        row |= {name: getattr(estimate, name) for name in ("mature", "below_validated_range", "model_id")}
        row["interval_low_months"], row["interval_high_months"] = estimate.interval_months
    if result.maturity:
        row |= {"sd_score": result.maturity.sd_score, "verdict": result.maturity.verdict}
    if result.adult_height:
        row["adult_height_cm"] = result.adult_height.cm
    return row


@contextmanager
def writing(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, object]], None]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Without the byte order mark, Excel misreads any name beyond ASCII.
    with path.open("w", newline="", encoding="utf-8-sig") as stream:
        rows = csv.DictWriter(stream, columns)
        rows.writeheader()
        yield lambda row: rows.writerow({key: as_text(c) if isinstance(c, str) else c for key, c in row.items()})
