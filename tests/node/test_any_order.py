"""Deals random orders of events over a few children, and checks the ledger and the PACS against its own record.

python -m tests.node.test_any_order FIRST LAST runs more seeds.
"""

import itertools
import random
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from pydicom import Dataset
from pydicom.uid import generate_uid

from boneage.node.clinic.amendment import Amendment, AmendmentError
from boneage.node.ledger import studies
from boneage.node.ledger.tables import ImageRow, ResultRow, StudyRow
from boneage.node.work import review
from tests.support.bench import Bench
from tests.support.double import Sees
from tests.support.images import changed, hand
from tests.support.pacs import ScriptedPacs, bone_age, predecessors
from tests.support.rejections import rejection_note

FILING = ("StudyInstanceUID", "StudyDate", "AccessionNumber", "PatientID", "PatientSex", "PatientBirthDate")


@dataclass
class Exposure:
    first: Dataset
    """As the modality has it."""
    latest: Dataset
    """As the PACS has it."""
    months: int
    rejected: bool = False

    @property
    def study(self):
        return self.latest.StudyInstanceUID, self.latest.PatientID


@dataclass
class Clinic:
    bench: Bench
    pacs: ScriptedPacs
    random: random.Random
    exposures: list = field(default_factory=list)
    readers_ages: dict = field(default_factory=lambda: defaultdict(set))

    def __post_init__(self):
        self.children = [generate_uid()[-8:] for _ in range(3)]
        self.reader = self.bench.reader(full_name="Reader, Test")
        # Every age tells which exposure it is of, in either sex: the double adds 12 months for a boy.
        self.months = iter([24 * block + step for block in range(1, 7) for step in range(12)])
        self.own_ages = (months + 0.25 for months in itertools.count(30))

    def filing(self):
        day = f"20{self.random.randint(20, 25)}{self.random.randint(1, 12):02}01"
        facts = (generate_uid(), day, "A", self.random.choice(self.children), "F", "20150301")
        return dict(zip(FILING, facts, strict=True))

    def expose(self, filing):
        sees = Sees.HALF_A_HAND if self.random.random() < 0.15 else Sees.HAND
        image = hand(months := next(self.months), sees, Laterality=self.random.choice("LLR"), **filing)
        self.exposures.append(Exposure(image, image, months))
        self.bench.receive(image)

    def any(self):
        return self.random.choice([each for each in self.exposures if not each.rejected] or self.exposures)

    def arrival(self):
        self.expose(self.filing())

    def retake(self):
        image = self.any().latest
        self.expose({key: image.get(key) for key in FILING})

    def duplicate(self):
        exposure = self.any()
        self.bench.receive(*self.random.choice([(exposure.first, "MODALITY"), (exposure.latest, "PACS")]))

    def resend(self, exposure, **changes):
        if not exposure.rejected:
            exposure.latest = changed(exposure.latest, **changes)
            self.bench.receive(exposure.latest, "PACS")

    def correction(self):
        values = {"PatientSex": "FM", "PatientBirthDate": ["20150301", "20140301"], "IssuerOfPatientID": ["H"]}
        keyword = self.random.choice(list(values))
        self.resend(self.any(), **{keyword: self.random.choice(values[keyword])})

    def move(self):
        other = self.any().latest
        targets = self.filing(), {key: other.get(key) for key in FILING}, {"PatientID": self.filing()["PatientID"]}
        self.resend(self.any(), **self.random.choice(targets))

    def rejection(self):
        (exposure := self.any()).rejected = True
        self.bench.receive(rejection_note(exposure.latest), "PACS")

    def reading(self):
        study = self.random.choice([row for row in self.bench.all(StudyRow) if row.patient_id in self.children])
        changes = self.random.choice([{"bone_age_months": next(self.own_ages)}, {"height_cm": 130}, {"sex": "M"}])
        self.readers_ages[study.id].add(round(changes.get("bone_age_months", 0), 1))
        with suppress(AmendmentError):
            match self.random.randrange(5):
                case 0:
                    review.accept(self.reader, study.id, None)
                case 1:
                    review.withdraw(self.reader, study.id, None, "For the test")
                case _:
                    review.amend(self.reader, study.id, None, Amendment(reader="reader", **changes))

    def deal(self, events):
        self.arrival()
        kinds = [self.arrival, self.retake, self.duplicate, self.correction, self.move, self.rejection, self.reading]
        for event in self.random.choices(kinds, [3, 2, 2, 2, 2, 1, 4], k=events):
            event()
            status = self.random.choice([0, 0, 0, 0xA700])
            self.pacs.answer = lambda _, status=status: status
            for step in (self.bench.work, self.bench.deliver):
                if self.random.random() < 0.7:
                    step()
        self.pacs.answer = lambda _: 0
        while self.bench.run() or self.bench.pending():
            self.bench.retry()

    def ages_of(self, study):
        """Those that can rightly be this study's."""
        here = (each for each in self.exposures if each.study == (study.study_uid, study.patient_id))
        shift = 12 * (study.sex == "M")
        return {each.months + shift for each in here if not each.rejected} | self.readers_ages[study.id]

    def check(self):
        assert not [row.id for row in self.bench.all(ImageRow) if row.reason == "failed" or row.state != "done"]
        ours = [row for row in self.bench.all(StudyRow) if row.patient_id in self.children]
        for study in ours:
            rows = [row for row in self.bench.all(ResultRow) if row.study_id == study.id]
            assert sum(row.standing == "current" for row in rows) == bool(rows)
            if rows:
                with self.bench.node.ledger.reading() as session:
                    standing = studies.result_of(studies.report(session, study.id))
                self.check_whose(study, standing, ours)
                self.check_chain(study, standing)

    def check_whose(self, study, report, others):
        assert (report.header.patient_id, report.header.study_uid) == (study.patient_id, study.study_uid)
        assert report.bone_age_months in {None, *self.ages_of(study)}
        facts = study.patient_id, study.birth_date, study.sex
        same_child = [row for row in others if (row.patient_id, row.birth_date, row.sex) == facts]
        for then in report.earlier:
            (source,) = [row for row in same_child if row.study_uid == then.study_uid]
            assert source.status == "assessed" and then.bone_age_months in self.ages_of(source)

    def check_chain(self, study, standing):
        image = Dataset()
        image.StudyInstanceUID = study.study_uid
        reports = [each for each in self.pacs.reports(image) if each.PatientID == study.patient_id]
        assert [predecessors(each) for each in reports] == [[], *([each.SOPInstanceUID] for each in reports)][:-1]
        if not standing.withdrawn:
            assert bone_age(reports[-1]) == standing.bone_age_months
        elif reports and not any(
            row.removal == "misfiled" for row in self.bench.all(ImageRow) if row.study_id == study.id
        ):
            assert bone_age(reports[-1]) is None


def deal(folder, seeds, **sections):
    with ScriptedPacs() as pacs, Bench(folder, pacs.destination | {"forms": ["sr"]}, **sections) as bench:
        for seed in seeds:
            print("Seed", seed)
            clinic = Clinic(bench, pacs, random.Random(seed))
            clinic.deal(events=30)
            clinic.check()


@pytest.mark.filterwarnings("ignore")
def test_in_any_order_one_report_stands_and_is_of_its_own_child(tmp_path, ledger_settings):
    deal(tmp_path, range(100, 102) if ledger_settings else range(6), ledger=ledger_settings)


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        with tempfile.TemporaryDirectory() as scratch:
            deal(Path(scratch), [number])
