"""A clinic's cases as their doctors read them, and a site's own wording."""

from datetime import date
from pathlib import Path

import pytest

from boneage.inference.radiograph import Sex
from boneage.inference.regions import Region
from boneage.node.clinic.forms import Form
from boneage.node.clinic.options import ReportOptions
from boneage.node.clinic.result import Result
from boneage.node.errors import NodeError
from boneage.node.reports import table, wording
from boneage.node.reports.forms import warm_up
from boneage.node.reports.wording import dictation, paragraph
from boneage.node.settings import ReportSettings
from tests.reports.cases import REGION_AGES, VARIED, amended, assessment, header, named, result, written
from tests.support.pacs import words


def girl(months, born, on="20250315", cm=None, earlier=(), **bounds):
    image = header(PatientSex="F", PatientBirthDate=born, StudyDate=on, PatientSize=cm and str(cm / 100))
    return Result.compose(image, assessment(months, sex=Sex.FEMALE, **bounds), earlier)


def test_a_replacement_says_why_it_was_issued():
    def why(new, old):
        return wording.changes(new.replacing([old]))[1:]

    first = girl(120, "20150101")
    assert why(girl(120, "20140101", cm=140), first) == ["The image's header now has another birth date and height."]
    retake = first.model_copy(update={"header": first.header.model_copy(update={"sop_instance_uid": "1.2.3"})})
    assert why(retake, first) == ["That report was of another image."]
    prior = Result.compose(first.header.model_copy(update={"study_uid": "1.2.4"}), first.assessment)
    prior = prior.model_copy(update={"header": prior.header.model_copy(update={"study_date": date(2024, 1, 1)})})
    assert why(first, first.with_history([prior])) == ["That report quoted an earlier bone age that no longer stands."]
    assert why(first.with_history([prior]), first) == []


def test_a_skeleton_that_readers_twice_found_mature_is_not_said_to_have_stalled():
    before = amended(girl(190, "20070101", on="20240101"), bone_age_months=216)
    before = before.model_copy(update={"header": before.header.model_copy(update={"study_uid": "1.2.4"})})
    text = dictation(amended(girl(190, "20070101"), earlier=[before], bone_age_months=216))
    assert "On 2024-01-01 the bone age was 18 years" in text and "has not advanced" not in text
    assert "rate of maturation not given: the skeleton is mature." in text


def test_short_stature():
    boy = result(90, PatientBirthDate="20150601", PatientSize="1.19")
    assert dictation(amended(boy, mother_height_cm=158, father_height_cm=171)) == (
        "Bone age by the Greulich-Pyle method (male) is 7 years 6 months (90% interval 6 years 7 months to 8 years "
        "5 months). The nearest atlas standard is 7 years. Chronological age is 9 years 9 months. Skeletal maturation "
        "is delayed (SD score -2.86; 1 SD is 9.6 months at this age). The last recorded height is 119 cm (SD score "
        "-2.97, below the 1st centile). Predicted adult height (Bayley-Pinneau) is 161 cm, range 151 to 173 cm. "
        "Mid-parental target height is 171 cm."
    )


def test_precocious_puberty_over_four_visits_on_treatment():
    visits = []
    for months, on, cm in (
        (118, "20230316", 131),
        (125, "20230914", 135),
        (128, "20240320", 138),
        (133, "20250315", 142),
    ):
        visits.append(girl(months, "20160110", on, cm, visits))
    assert [(each.verdict, each.pace) for each in visits] == [("advanced", pace) for pace in (None, 1.2, 0.5, 0.4)]
    assert "advanced, just beyond the upper limit of normal (SD score +2.09;" in dictation(visits[-1])
    assert dictation(visits[-1]).endswith(
        "On 2024-03-20 the bone age was 10 years 8 months (SD score +2.88, predicted height 160 cm). Since then it has "
        "advanced by 5 months, 0.4 times the gain in chronological age. The change is within the error of two "
        "measurements (under 6 months)."
    )


def test_constitutional_delay_that_runs_past_the_tables_end():
    boy = {"PatientBirthDate": "20081101"}
    before = result(150, StudyDate="20240301", PatientSize="1.51", **boy)
    text = dictation(Result.compose(header(PatientSize="1.58", **boy), assessment(162), [before]))
    assert "Skeletal maturation is delayed (SD score -2.67" in text
    assert "On 2024-03-01 the bone age was 12 years 6 months (SD score -2.87, predicted height 176 cm)" in text
    assert text.endswith(
        "Adult height not given: the Bayley-Pinneau delayed table covers bone ages from 6 to 13 years only."
    )


def test_an_infant():
    assert dictation(VARIED["infant"]) == (
        "Bone age by the Greulich-Pyle method (male) is at or below 1 year 8 months (90% interval birth to 1 year "
        "8 months). Chronological age is 5 months. The model cannot tell younger hands apart, so the bone age is an "
        "upper bound. SD score not given: the hand is too young for the model to tell. Adult height not given: the "
        "method does not apply below a bone age of 6 years."
    )
    assert VARIED["infant"].difference_months is None


def test_a_girl_of_17_who_is_five_years_late():
    text = dictation(girl(144, "20080315", cm=140))
    assert "Skeletal maturation is delayed, by 5 years." in text
    assert "is 150 cm, range 143 to 156 cm." in text
    assert "check the birth date, the sex and whose hand this is" in text


def test_a_mature_hand_in_a_grown_patient():
    grown = girl(192, "20060315", mature=True)
    assert dictation(grown) == (
        "Bone age by the Greulich-Pyle method (female) is at or above 16 years (90% interval 15 years 1 month or "
        "more). Chronological age is 19 years. The skeleton is mature. SD score and adult height not given: the "
        "skeleton is mature."
    )
    for each in (grown, amended(grown, bone_age_months=216)):
        assert (wording.conclusion(each), each.verdict, each.difference_months) == ("mature", None, None)


def test_a_mature_hand_in_a_young_patient_has_a_score_that_is_a_lower_bound():
    assert "advanced (SD score at least +4.69" in dictation(girl(192, "20130315", mature=True))
    assert "an advance cannot be excluded" in dictation(girl(192, "20100315", mature=True))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"interval_months": (110, 153)}, "so the SD score is imprecise"),
        ({"below_validated_range": True}, "below the range in which the model was validated"),
        (
            {"hands_seen": 2},
            "Of 2 hands, the age is that of the one at the left of the image as sent; no other was read",
        ),
        ({"hands_seen": 2, "other_hands_months": (129,)}, "; the other reading, 10 years 9 months, agrees"),
        (
            {"region_ages": REGION_AGES, "discordant_regions": (Region.FINGERS, Region.RADIUS_ULNA)},
            "uneven: the fingers read 11 years 1 month and the radius and ulna 10 years 8 months",
        ),
    ],
)
def test_the_models_caveats_are_said_until_a_reader_gives_her_own_age(changes, said):
    flagged = Result.compose(header(), assessment(regions=assessment().regions.scaled(0.5, 1), **changes))
    assert said in dictation(flagged)
    assert wording.cautions(amended(flagged, bone_age_months=120)) == []


def test_images_that_differ_are_named():
    differing = Result.compose(header(), assessment(), other_images_months=[96])
    assert "Another image in this study gives 8 years, over a year from this one" in dictation(differing)


@pytest.mark.parametrize("case", VARIED)
def test_every_caveat_and_omission_is_in_the_paragraph_and_the_table(case):
    each = VARIED[case]
    row = table.cells(each)
    assert row.keys() <= set(table.COLUMNS)
    for note in (*wording.cautions(each), *wording.omissions(each)):
        assert note.code and note in dictation(each) and note in row["notes"]


class TestSite:
    def report(self, **options):
        before = result(118, StudyDate="20240315", PatientSize="1.39")
        return Result.compose(header(PatientSize="1.44"), assessment(160), [before], options=ReportOptions(**options))

    def options(self, tmp_path, template):
        (tmp_path / "ours.txt").write_bytes(template if isinstance(template, bytes) else template.encode())
        options = ReportSettings(template=tmp_path / "ours.txt").options()
        warm_up((), options)
        return options

    def test_it_can_leave_out_the_verdict(self):
        report = written(self.report(verdict=False), Form.SR)
        assert "The SD score is +2.78" in words(report) and named(report, "121402") == []
        assert "maturation is" not in words(report) and "ormal" not in words(report)

    def test_it_can_leave_out_the_adult_height(self):
        report = words(written(self.report(adult_height=False), Form.SR)).lower()
        assert "144 cm" in report and "adult height" not in report and "predicted" not in report

    def test_its_wording_stays_with_the_result_and_the_sr_keeps_the_caveats_that_it_drops(self, tmp_path):
        text = (
            "\ufeff{% if bone_age_months is none %}Keine Angabe.{% else %}\r\n"
            "Das Skelettalter beträgt {{ bone_age_months|years }} J. {{ bone_age_months|months }} M.\r\n{% endif %}"
        )
        issued = Result.compose(header(), assessment(), options=self.options(tmp_path, text))
        (tmp_path / "ours.txt").unlink()
        report = written(Result.model_validate_json(issued.model_dump_json()), Form.SR)
        assert named(report, "121073")[0].TextValue == "Das Skelettalter beträgt 10 J. 11 M."
        assert "Adult height not given" in words(report)

    def test_a_copy_of_the_built_in_template_is_accepted(self, tmp_path):
        options = self.options(tmp_path, paragraph.BUILT_IN.read_bytes())
        assert dictation(self.report(template=options.template)) == dictation(self.report())

    def test_the_manuals_example_works_and_the_built_in_template_explains_every_variable(self, tmp_path):
        manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
        options = self.options(tmp_path, manual.split("```jinja")[1].split("```")[0])
        text = dictation(Result.compose(header(), assessment(), options=options))
        assert text == "Skelettalter: 10 J. 11 M. SDS -0.06. Keine Körpergröße erfasst."
        explained = paragraph.BUILT_IN.read_text(encoding="utf-8").split("#}")[0].replace(",", " ").split()
        assert [name for name in paragraph.variables(result()) if name not in explained] == []

    @pytest.mark.parametrize(
        ("template", "message"),
        [
            ("Bone age\n{% if %}", "line 2"),
            ("{{ boneage }}", "'boneage' is undefined"),
            ("{{ sd_score|signed }}", "for a report with no birth date"),
            ("{{ notes.__class__.__mro__ }}", "unsafe"),
            ("{% include 'other.txt' %}", "no loader"),
            ("{% for i in range(99999) %}text{% endfor %}", "1 to 10,000 characters"),
            ("Größe".encode("cp1252"), "not UTF-8"),
            (" \n", "must hold 1 to"),
        ],
    )
    def test_a_faulty_template_stops_the_start_and_names_the_cause(self, template, message, tmp_path):
        with pytest.raises(NodeError, match=f"reports.template.*{message}"):
            self.options(tmp_path, template)

    def test_one_that_fails_for_a_single_child_gives_way_to_the_built_in_wording(self, caplog):
        assert dictation(self.report(template="{{ 1 / (bone_age_months - 160) }}")) == dictation(self.report())
        assert "ZeroDivisionError" in caplog.text
