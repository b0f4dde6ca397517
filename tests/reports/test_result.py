from dataclasses import replace
from datetime import date

import pytest
from pydantic import ValidationError

from boneage.inference.assessment import Scale
from boneage.inference.growth.sd_table import SdTable
from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome
from boneage.node.clinic.age import months_between
from boneage.node.clinic.result import Amendment, AmendmentError, Result
from boneage.node.reports import wording
from tests.reports.cases import NO_SEX, NO_WRIST, VARIED, assessment, header, result


def said(result):
    return " ".join(wording.notes(result))


@pytest.mark.parametrize("case", VARIED)
def test_it_is_stored_without_loss(case):
    assert Result.model_validate_json(VARIED[case].model_dump_json()) == VARIED[case]


def test_the_paragraph_for_dictation():
    assert wording.dictation(VARIED["full"]) == (
        "Bone age by the Greulich-Pyle method (male) is 10 years 11 months (model's 90% interval 10 years "
        "to 11 years 10 months). The nearest atlas standard is 11 years. Chronological age is 11 years. "
        "Skeletal maturation is normal (SD score -0.06; 1 SD is 10.1 months at this age). Predicted adult "
        "height (Bayley-Pinneau) is 179.3 ± 5.8 cm, from a height of 144 cm (header, date unknown). On 2024-03-15 "
        "the bone age was 9 years 10 months; it has since changed by +1.12 years a year."
    )


@pytest.mark.parametrize(("months", "text"), [(0, "0 y 0 m"), (131.4, "10 y 11 m"), (143.5, "12 y 0 m")])
def test_months_round_into_the_next_year(months, text):
    assert wording.years_and_months(months) == text


@pytest.mark.parametrize(
    ("born", "on", "months"),
    [
        ("2014-03-15", "2025-03-15", 132),
        ("2024-01-31", "2024-02-29", 0.9),
        ("2024-12-20", "2025-01-05", 0.5),
        ("2014-03-15", "2025-03-14", 131.9),
        ("2014-03-01", "2025-01-31", 130.9),
    ],
)
def test_age_follows_the_calendar(born, on, months):
    assert months_between(date.fromisoformat(born), date.fromisoformat(on)) == months


@pytest.mark.parametrize(
    ("stated", "months"), [("130M", 130), ("052W", 12), ("183D", 6), ("011Y", None), ("000D", None)]
)
def test_without_a_birth_date_the_stated_age_counts_only_if_precise(stated, months):
    assert result(PatientBirthDate=None, PatientAge=stated).age_months == months


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"PatientBirthDate": None}, "no birth date"),
        ({"StudyDate": "00000000"}, "no study date"),
        ({"StudyDate": "20130101", "PatientAge": "130M"}, "before the birth date"),
        ({"PatientBirthDate": "19000101"}, "not plausible"),
    ],
)
def test_bone_age_comes_without_the_comparison_and_says_why(changes, reason):
    alone = result(PatientSize="1.44", **changes)
    assert (alone.bone_age_months, alone.standard.months) == (131.4, 132)
    assert alone.age_months is alone.maturity is alone.adult_height is None
    assert reason in said(alone)


@pytest.mark.parametrize(("size", "reason"), [(None, "no height"), ("0", "no height"), ("144", "not plausible")])
def test_no_adult_height_without_a_plausible_height(size, reason):
    assert result(PatientSize=size).adult_height is None
    assert reason in said(result(PatientSize=size))


def test_other_scales_get_no_atlas_figures():
    other = Result.compose(header(PatientSize="1.44"), assessment(scale=Scale.RUS_CHN))
    assert other.standard is other.maturity is other.adult_height is other.sd_curve is None
    assert other.difference_months == -0.6
    assert "do not hold for RUS-CHN" in said(other)


def test_a_sites_table_gives_the_score_and_is_named(tmp_path):
    (path := tmp_path / "local.csv").write_text("sex,age_years,sd_months\nM,1,6\nM,18,6\nF,1,9\nF,18,9\n")
    local = Result.compose(header(), assessment(150, 5), sd_table=SdTable.read(path))
    assert (local.maturity.sd_score, local.maturity.verdict) == (3, "advanced")
    assert "local.csv" in said(local)
    assert "Brush" in said(result())


def test_flags_reach_the_dictation():
    assert "is at or above 19 years (" in wording.dictation(VARIED["mature"])
    assert "nearest atlas standard is 19 years or later." in wording.dictation(VARIED["mature"])
    assert "below the range in which the model was validated" in wording.dictation(VARIED["infant"])
    regions = assessment().regions.scaled(0.5, 1)
    pair = Result.compose(header(), assessment(hands_seen=2, regions=regions))
    assert "towards the left of the image as sent was assessed; its side is unknown" in wording.dictation(pair)


@pytest.mark.parametrize(("months", "side"), [(143, "advanced"), (160, "advanced"), (121, "delayed")])
def test_the_dictation_says_which_way_borderline_leans(months, side):
    assert f"at this age): the model's interval allows both normal and {side}." in wording.dictation(result(months))


def test_a_bone_age_that_falls_is_called_an_error():
    for then, falls in [(140, True), (120, False)]:
        today = Result.compose(header(), assessment(), [result(then, StudyDate="20240315")])
        assert ("Bone age cannot fall" in wording.dictation(today)) == falls


def test_an_adult_is_not_called_behind():
    adult = Result.compose(header(PatientBirthDate="19900101", PatientSize="1.8"), assessment(228, mature=True))
    assert adult.difference_months is adult.maturity is adult.adult_height is None


class TestTrend:
    def trend(self, *earlier, **changes):
        return Result.compose(header(**changes), assessment(132), earlier)

    def test_it_is_in_order_with_the_change_per_year(self):
        trend = self.trend(result(114, StudyDate="20240315"), result(108, StudyDate="20230315"))
        assert [(then.age_months, then.change_per_year) for then in trend.earlier] == [(108, 1), (120, 1.5)]
        assert "different sources" not in said(trend)

    @pytest.mark.parametrize(
        "other",
        [
            {"PatientID": "42"},
            {"IssuerOfPatientID": "SOUTH"},
            {"PatientBirthDate": "20140316"},
            {"StudyDate": "20260101"},
            {"StudyDate": "20250315"},
        ],
    )
    def test_other_children_and_later_studies_stay_out(self, other):
        assert self.trend(result(**{"StudyDate": "20240315"} | other)).earlier == ()

    def test_another_sex_another_scale_and_a_refusal_stay_out(self):
        then = header(StudyDate="20240315")
        girl = Result.compose(header(StudyDate="20240315", PatientSex="F"), assessment(sex=Sex.FEMALE))
        tw3 = Result.compose(then, assessment(scale=Scale.TW3))
        assert self.trend(girl, tw3, Result.compose(then, NO_WRIST)).earlier == ()

    @pytest.mark.parametrize("empty", [{"PatientID": ""}, {"PatientBirthDate": "", "PatientAge": "120M"}])
    def test_an_empty_id_or_birth_date_matches_nobody(self, empty):
        assert self.trend(result(StudyDate="20240315", **empty), **empty).earlier == ()

    def test_a_study_counts_once_and_by_its_readers_age(self):
        study = {"StudyDate": "20240315", "StudyInstanceUID": "1.2.3"}
        read = result(110, **study).amended(Amendment(reader="reader1", bone_age_months=120))
        trend = self.trend(result(111, **study), read, result(112, **study))
        assert [then.bone_age_months for then in trend.earlier] == [120]

    def test_two_models_are_named(self):
        old = Result.compose(header(StudyDate="20240315"), assessment(120, model_id="model-0"))
        assert "different sources (model model-0, model model-a)" in wording.dictation(self.trend(old))

    def test_no_pace_over_a_few_weeks(self):
        trend = self.trend(result(126, StudyDate="20250215"))
        assert trend.earlier[0].change_per_year is None
        assert "under 6 months" in said(trend)


class TestAmendment:
    def test_a_readers_age_drives_every_figure_and_has_no_interval(self):
        new = result(PatientSize="1.44").amended(Amendment(reader="reader1", bone_age_months=156))
        assert (new.bone_age_months, new.interval_months, new.standard.number) == (156, None, 23)
        assert (new.maturity.verdict, new.adult_height.table) == ("advanced", "accelerated")
        assert "reader1 set the bone age to 13 y 0 m" in said(new)
        assert "which gave 10 y 11 m" in said(new)

    def test_changes_add_up_and_each_names_its_reader(self):
        first = result(PatientBirthDate=None).amended(Amendment(reader="reader1", birth_date=date(2014, 3, 15)))
        second = first.amended(Amendment(reader="reader2", height_cm=144))
        assert (second.replaces.uid, second.age_months, second.adult_height.cm) == (first.uid, 132, 179.3)
        assert "reader1 set the birth date" in said(second)
        assert "reader2 set the height to 144 cm" in said(second)
        assert dict(wording.figures(second))["Height used"] == "144 cm (entered)"

    @pytest.mark.parametrize("old", [result(), Result.compose(header(PatientSex=None), NO_SEX)])
    def test_a_new_sex_needs_a_new_assessment_or_the_readers_age(self, old):
        change = Amendment(reader="reader1", sex=Sex.FEMALE)
        with pytest.raises(AmendmentError, match="depends on the sex"):
            old.amended(change)
        assert old.amended(change, assessment(110, sex=Sex.FEMALE)).standard.months == 106
        read = old.amended(change.model_copy(update={"bone_age_months": 110}))
        assert (read.outcome, read.sex, read.standard.months) == (Outcome.ASSESSED, Sex.FEMALE, 106)
        assert "Model model-a gave" not in said(read)

    def test_an_age_read_for_the_other_sex_falls(self):
        read = result().amended(Amendment(reader="reader1", bone_age_months=156))
        girl = read.amended(Amendment(reader="reader2", sex=Sex.FEMALE), assessment(110, sex=Sex.FEMALE))
        assert (girl.bone_age_months, girl.read_by) == (110, None)

    def test_a_height_does_not_lift_a_refusal(self):
        refused = Result.compose(header(), NO_WRIST).amended(Amendment(reader="reader1", height_cm=140))
        assert (refused.outcome, refused.adult_height) == (Outcome.REFUSED, None)

    @pytest.mark.parametrize("values", [{}, {"bone_age_months": 300}, {"bone_age_months": "nan"}, {"height_cm": 1.44}])
    def test_implausible_values_are_rejected(self, values):
        with pytest.raises(ValidationError):
            Amendment(reader="reader1", **values)

    def test_a_birth_after_the_study_is_rejected(self):
        with pytest.raises(AmendmentError, match="after the study date"):
            result().amended(Amendment(reader="reader1", birth_date=date(2026, 1, 1)))

    def test_a_report_never_replaces_another_patients(self):
        old = result(StudyInstanceUID="1.2.3")
        girl = replace(assessment(), sex=Sex.FEMALE)
        assert (
            Result.compose(header(StudyInstanceUID="1.2.3", PatientSex="F"), girl, replaces=old).replaces.uid == old.uid
        )
        assert (
            Result.compose(header(StudyInstanceUID="1.2.3", PatientID="9"), assessment(), replaces=old).replaces is None
        )
