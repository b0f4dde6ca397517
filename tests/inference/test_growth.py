from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boneage.inference.growth.adult_height import CM_PER_INCH, predict_adult_height
from boneage.inference.growth.maturity import judge_maturity
from boneage.inference.growth.omission import Omission
from boneage.inference.growth.published import published_rows
from boneage.inference.growth.sd_table import SdTable, brush_table
from boneage.inference.growth.standards import Standard, nearest_standard
from boneage.inference.radiograph import Sex
from boneage.inference.spreadsheet import SpreadsheetError

BOYS, GIRLS = brush_table().curves[Sex.MALE], brush_table().curves[Sex.FEMALE]


@pytest.mark.parametrize(
    ("sex", "months", "standard"),
    [
        (Sex.MALE, 131.4, (20, 132)),
        (Sex.MALE, 144, (21, 138)),
        (Sex.FEMALE, 99, (16, 94)),
        (Sex.FEMALE, 239, (27, 216)),
    ],
)
def test_nearest_standard(sex, months, standard):
    assert nearest_standard(sex, months) == Standard(*standard)


def test_the_sd_is_interpolated_at_the_chronological_age():
    maturity = judge_maturity(BOYS, 126, 146, None)
    assert (maturity.sd_months, maturity.sd_score) == (9.94, 2.01)


@pytest.mark.parametrize(
    ("months", "half", "verdict"),
    [
        (108, 10, "normal"),
        (116, 10, "normal"),
        (117, 10, "borderline"),
        (135, 10, "borderline"),
        (137, 10, "advanced"),
        (95, 10, "borderline"),
        (79, 10, "delayed"),
        (126, 0, "normal"),
        (127, 0, "advanced"),
    ],
)
def test_verdicts_at_nine_years_where_the_sd_is_nine_months(months, half, verdict):
    assert judge_maturity(BOYS, 108, months, (months - half, months + half)).verdict == verdict


def test_a_mature_skeleton_is_never_called_normal():
    assert judge_maturity(BOYS, 204, 216, (210, 222), mature=True).verdict == "borderline"


def test_no_score_for_outliving_the_models_scale():
    assert "mature" in judge_maturity(BOYS, 204, 180, (174, 200), mature=True).reason


@pytest.mark.parametrize(("curve", "age"), [(BOYS, 2.9), (BOYS, 204.1), (GIRLS, 192.1)])
def test_no_score_outside_the_table(curve, age):
    assert "covers ages from 3 months" in judge_maturity(curve, age, age, None).reason


def test_no_score_where_the_model_is_less_sure_than_the_normal_range_is_wide():
    assert "uncertainty" in judge_maturity(BOYS, 12, 20, (16, 24)).reason
    assert judge_maturity(BOYS, 12, 20, (16.1, 23.9)).verdict == "advanced"


@pytest.mark.parametrize(
    ("sex", "age", "bone_age", "inches", "adult_inches", "table"),
    [(Sex.MALE, 156, 159, 60, 67.4, "average"), (Sex.FEMALE, 144, 123, 55, 62.2, "delayed")],
)
def test_the_papers_worked_examples(sex, age, bone_age, inches, adult_inches, table):
    height = predict_adult_height(sex, age, bone_age, inches * CM_PER_INCH)
    assert (round(height.cm / CM_PER_INCH, 1), height.table) == (adult_inches, table)


@pytest.mark.parametrize(
    ("bone_age", "table"), [(132, "accelerated"), (131.9, "average"), (108.1, "average"), (108, "delayed")]
)
def test_a_year_ahead_or_behind_changes_the_table(bone_age, table):
    assert predict_adult_height(Sex.MALE, 120, bone_age, 138).table == table


def test_rows_are_interpolated_and_the_error_is_two_sd():
    height = predict_adult_height(Sex.MALE, 156, 157.5, 150)
    assert (height.cm, height.error_cm) == (169.9, 6.1)
    assert predict_adult_height(Sex.FEMALE, 84, 108, 130).error_cm is None


@pytest.mark.parametrize(
    ("age", "bone_age", "cm", "reason"),
    [(180, 157, 150, "from 6 to 13 years"), (80, 80, 118, "from 7 to 18.5 years"), (96, 96, 170, "not plausible")],
)
def test_no_prediction_outside_a_table_or_from_an_implausible_height(age, bone_age, cm, reason):
    assert reason in predict_adult_height(Sex.MALE, age, bone_age, cm).reason


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from(Sex), st.floats(0, 260), st.floats(0, 240), st.floats(40, 230))
def test_nobody_is_predicted_to_shrink(sex, age, bone_age, cm):
    height = predict_adult_height(sex, age, bone_age, cm)
    assert isinstance(height, Omission) or height.cm >= cm - 0.05


@pytest.mark.parametrize("sex", Sex)
def test_the_published_rows_rise(sex):
    for row, after in pairwise(published_rows("bayley_pinneau.csv", sex)):
        if row["maturity"] == after["maturity"]:
            assert int(row["bone_age_months"]) < int(after["bone_age_months"])
            assert float(row["percent_mature_height"]) <= float(after["percent_mature_height"])


@pytest.mark.parametrize(
    "text",
    [
        "sex,age_months,sd_months\nM,24,3\nM,78,9\nF,24,4.5\nF,78,12\n",
        "\ufeffOurs\r\n\r\nGender;Age (years);SD (months)\r\ngirl;6,5;12\r\n;;\r\nGirl;2;4,5\r\nboy;2;3\r\nboy;6,5;9",
        "SD [y]\tAge [y]\tSEX\tn\n0.25\t2\tm\t40\n0.75\t6.5\tm\n0.375\t2\tf\n1\t6.5\tf\n",
    ],
)
def test_a_sites_table_as_people_save_it(text, tmp_path):
    (path := tmp_path / "sd.csv").write_bytes(text.encode())
    curves = SdTable.read(path).curves
    assert [(c.ages_months, c.sds_months) for c in curves.values()] == [((24, 78), (4.5, 12)), ((24, 78), (3, 9))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sex,age,sd\nM,2,3\n", "'age_months' or 'age_years'"),
        ("sex,age_years,sd_months\nM,2,0\n", "row 2: '0' under 'sd_months' must be from 0.1 to 36"),
        ("sex,age_years,sd_months\n\nM,120,9\n", "row 3: '120' under 'age_years' must be from 0 to 25"),
        ("sex,age_years,sd_months\nM,2,3\nM,2,4\n", "row 3 gives a second SD"),
        ("sex,age_years,sd_months\nM,2,3\nM,3,4\n", "two ages for sex F"),
        ("sex,age_years,sd_months\n1,2,3\n", "write F or M"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(text, message, tmp_path):
    (path := tmp_path / "sd.csv").write_text(text)
    with pytest.raises(SpreadsheetError, match=message):
        SdTable.read(path)
