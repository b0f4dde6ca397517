from datetime import date

import pytest

from boneage.inference.assessment import Scale
from boneage.inference.radiograph import Sex
from boneage.node.clinic.amendment import EarlierAge
from boneage.node.clinic.result import Result
from boneage.node.reports import wording
from tests.reports.cases import NO_WRIST, amended, assessment, header, result


def today(*earlier, **changes):
    return Result.compose(header(**changes), assessment(132), earlier)


def test_it_is_in_order_with_each_score_prediction_and_pace():
    trend = today(result(114, StudyDate="20240315", PatientSize="1.38"), result(108, StudyDate="20230315"))
    figures = [(then.age_months, then.sd_score, then.adult_height_cm, then.change_per_year) for then in trend.earlier]
    assert figures == [(108, 0, None, 1), (120, -0.61, 179.5, 1.5)]
    assert wording.cautions(trend) == []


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
def test_other_children_and_later_studies_stay_out(other):
    assert today(result(**{"StudyDate": "20240315"} | other)).earlier == ()


def test_another_sex_another_scale_and_a_refusal_stay_out():
    then = header(StudyDate="20240315")
    girl = Result.compose(header(StudyDate="20240315", PatientSex="F"), assessment(sex=Sex.FEMALE))
    tw3 = Result.compose(then, assessment(scale=Scale.TW3))
    assert today(girl, tw3, Result.compose(then, NO_WRIST)).earlier == ()


@pytest.mark.parametrize("empty", [{"PatientID": ""}, {"PatientBirthDate": "", "PatientAge": "120M"}])
def test_an_empty_id_or_birth_date_matches_nobody(empty):
    assert today(result(StudyDate="20240315", **empty), **empty).earlier == ()


def test_a_study_counts_once_and_by_its_readers_age():
    study = {"StudyDate": "20240315", "StudyInstanceUID": "1.2.3"}
    read = amended(result(110, **study), bone_age_months=120)
    assert [then.bone_age_months for then in today(result(111, **study), read, result(112, **study)).earlier] == [120]


def test_two_models_are_named():
    old = Result.compose(header(StudyDate="20240315"), assessment(120, model_id="model-0"))
    assert "different sources (model model-0, model model-a)" in wording.dictation(today(old))


@pytest.mark.parametrize(
    ("then", "codes"),
    [(126, []), (127, ["change_within_error"]), (135, ["change_within_error"]), (138, ["bone_age_fell"])],
)
def test_a_small_change_is_within_the_error_and_only_a_large_drop_is_questioned(then, codes):
    assert [note.code for note in wording.cautions(today(result(then, StudyDate="20240315")))] == codes


def test_a_visit_two_days_early_keeps_its_pace():
    assert today(result(125, StudyDate="20240917")).pace == 1.2


def test_after_a_few_weeks_the_pace_is_from_the_visit_before():
    recent = result(126, StudyDate="20250215")
    assert "Rate of maturation not given: the last study is under 6 months old" in wording.dictation(today(recent))
    assert "Since 2024-03-15 it has advanced by 1 year, 1.0 times" in wording.dictation(
        today(recent, result(120, StudyDate="20240315"))
    )


@pytest.mark.parametrize(
    ("last_month", "last_year", "said"),
    [
        (131, 114, "The change since 2025-02-15 is within the error"),
        (125, 129, "The change since 2024-03-15 is within the error"),
        (125, 140, "this drop since 2024-03-15 exceeds"),
    ],
)
def test_with_two_visits_in_the_paragraph_a_remark_on_the_change_says_which_it_means(last_month, last_year, said):
    trend = today(result(last_month, StudyDate="20250215"), result(last_year, StudyDate="20240315"))
    (caution,) = wording.cautions(trend)
    assert said in caution


def test_an_earlier_score_that_rests_on_a_bound_is_a_bound():
    then = Result.compose(header(StudyDate="20240315"), assessment(140, mature=True))
    assert "SD score at least +2.04" in wording.earlier(today(then).earlier[0])


def test_the_words_follow_the_history_that_stands_now():
    then = result(140, StudyDate="20240315")
    issued = today(then)
    assert "does not fall" in wording.dictation(issued)
    assert "advanced by 1 year" in wording.dictation(issued.with_history([amended(then, bone_age_months=120)]))
    assert wording.dictation(issued.with_history([])) == wording.dictation(today())


def test_an_age_from_before_the_node_is_marked_follows_the_child_and_can_be_taken_back():
    entry = EarlierAge(taken_on=date(2023, 3, 15), bone_age_months=90)
    entered = amended(result(120, StudyDate="20240315"), earlier_age=entry)
    assert "7 years 6 months by an earlier report (SD score -2.00)" in wording.dictation(entered)
    assert wording.earlier(today(entered).earlier[0]).endswith("from an earlier report, entered by reader1")
    assert today(entered, PatientID="9").earlier == ()
    taken_back = amended(today(), earlier=[entered], earlier_age=entry.model_copy(update={"bone_age_months": None}))
    assert [then.entered_by for then in taken_back.earlier] == [None]
    assert [then.entered_by for then in today(entered, result(100, StudyDate="20230315")).earlier] == [None, None]


def test_the_parents_heights_follow_the_child():
    mother = amended(result(120, StudyDate="20240315"), mother_height_cm=160)
    assert "Target height not given: only one parent's" in wording.dictation(today(mother))
    assert amended(today(), earlier=[mother], father_height_cm=180).target_height_cm == 176.5


class TestHeadersHeight:
    def test_one_that_has_not_changed_in_a_growing_child_is_not_used(self):
        stale = today(result(110, StudyDate="20230315", PatientSize="1.33"), PatientSize="1.33")
        assert stale.height is stale.adult_height is None
        assert "133 cm is the same as on 2023-03-15, so it is probably out of date" in wording.dictation(stale)

    def test_it_is_used_after_a_few_weeks_in_a_grown_child_or_once_a_reader_has_entered_it(self):
        assert today(result(130, StudyDate="20250115", PatientSize="1.44"), PatientSize="1.44").adult_height
        grown = {"PatientBirthDate": "20070315", "PatientSize": "1.75"}
        assert (
            result(208, **grown).with_history([result(206, StudyDate="20240315", **grown)]).height_unchanged_since
            is None
        )
        then = result(110, StudyDate="20230315", PatientSize="1.33")
        assert amended(today(PatientSize="1.33"), earlier=[then], height_cm=133).adult_height

    def test_a_late_prior_puts_a_caution_on_the_issued_figure(self):
        now = today(PatientSize="1.33").with_history([result(110, StudyDate="20230315", PatientSize="1.33")])
        assert now.adult_height and [note.code for note in wording.cautions(now)] == ["height_doubtful"]

    @pytest.mark.parametrize(("size", "used"), [("1.17", True), ("1.0", False), ("1.95", False)])
    def test_it_is_used_at_minus_four_sd_and_not_beyond_six(self, size, used):
        child = result(100, PatientSize=size)
        assert bool(child.adult_height) == used == ("beyond 6 SD" not in wording.dictation(child))
