"""The one rule for who is who."""

from collections.abc import Iterable
from datetime import date
from typing import NamedTuple, Protocol, TypeVar


class _HasPatient(Protocol):
    @property
    def patient(self) -> "Patient": ...


_Study = TypeVar("_Study", bound=_HasPatient)


class Patient(NamedTuple):
    """What a study says of whose it is."""

    id: str
    issuer: str = ""
    birth_date: date | None = None
    sex: str | None = None

    def has_same_id(self, other: "Patient") -> bool:
        """A PACS may add its issuer to an image that had none. Within one study, this makes the same patient."""
        return self.id == other.id and len({self.issuer, other.issuer} - {""}) <= 1

    def has_same_record(self, other: "Patient") -> bool:
        """Across studies, two empty IDs are no sign of one patient."""
        return bool(self.id) and self.has_same_id(other)

    def is_same_child(self, other: "Patient") -> bool:
        """Across studies an ID is too little, since IDs are mistyped and reused."""
        facts = self.birth_date, self.sex
        return all(facts) and facts == (other.birth_date, other.sex) and self.has_same_record(other)

    def same_child_among(self, studies: Iterable[_Study]) -> list[_Study]:
        """With no issuer of its own, and two to choose from, a study joins neither."""
        found = [study for study in studies if self.is_same_child(study.patient)]
        ambiguous = len({study.patient.issuer for study in found} - {""}) > 1
        return [study for study in found if not (ambiguous and study.patient.issuer)]
