from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
from PIL import Image
from sqlalchemy import update

from boneage.node.ledger import retention
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.readings import ReadingRow
from boneage.node.ledger.tables import DeliveryRow, ImageRow, ResultRow
from tests.console.sites import correct
from tests.support.double import Sees
from tests.support.images import changed, expected_age, radiograph, save


def readings(site):
    return [(row.reader, row.kind, row.months) for row in site.all(ReadingRow)]


def states(report):
    return {delivery["state"] for delivery in report["deliveries"]}


def test_accepting_is_stored_once_and_issues_nothing(site):
    image = radiograph()
    study_id, browser = site.study(image), site.browser()
    for _ in range(2):
        page = browser.submit(f"/studies/{study_id}/accept", result_id=1).text
    assert "You have accepted" in page
    assert ">Accept<" not in page
    assert readings(site) == [("reader1", "accepted", expected_age(image))]
    assert len(site.all(ResultRow)) == 1


def test_an_age_stays_accepted_when_a_height_is_added(site):
    study_id, api = site.study(), site.api()
    api.post(f"/api/studies/{study_id}/accept", json={"result_id": 1})
    assert correct(api, study_id, height_cm=140).json()["review"] == "accepted"
    assert ">Accept<" not in site.browser().get(f"/studies/{study_id}").text
    assert correct(api, study_id, sex="M").is_success
    site.work()
    assert api.get(f"/api/studies/{study_id}").json()["review"] is None


def test_the_api_takes_a_dicom_date_and_makes_no_age_or_date_of_anything_else(site):
    study_id, api = site.study(), site.api()
    for change in ({"bone_age_months": True}, {"birth_date": 0}, {"birth_date": "01/02/2015"}):
        assert correct(api, study_id, **change).status_code == 422
    assert "Content-Type" in api.post(f"/api/studies/{study_id}/accept", data={"result_id": 1}).json()["detail"]
    assert correct(api, study_id, birth_date="20150201").json()["age_months"] == 121


def test_a_correction_replaces_the_report_and_stops_the_unsent_one(site_on_each_database):
    site = site_on_each_database
    study_id = site.study()
    study = correct(site.api(), study_id, bone_age_months=200).json()
    assert (study["bone_age_months"], study["read_by"], study["review"]) == (200, "reader1", "corrected")
    assert [(r["standing"], r["author"], states(r)) for r in study["reports"]] == [
        ("current", "reader1", {"pending"}),
        ("replaced", None, {"cancelled"}),
    ]
    assert readings(site) == [("reader1", "corrected", 200)]
    trail = site.api("admin", Role.ADMINISTRATOR).get("/api/audit", params={"study": study_id}).json()["entries"]
    assert [(entry["user"], entry["action"], entry["detail"]) for entry in trail] == [
        ("reader1", "corrected", "bone_age_months = 200.0"),
        ("reader1", "viewed", ""),
    ]


def test_the_models_age_typed_back_never_counts_as_a_readers(site):
    image = radiograph()
    study_id, api, shown = site.study(image), site.api(), int(expected_age(image) + 0.5)
    assert len(correct(api, study_id, bone_age_months=shown).json()["reports"]) == 1
    assert correct(api, study_id, bone_age_months=shown, height_cm=140).json()["read_by"] is None
    correct(api, study_id, bone_age_months=shown + 12)
    assert correct(api, study_id, bone_age_months=shown).json()["bone_age_months"] == shown
    assert [kind for _, kind, _ in readings(site)] == ["accepted", "accepted", "corrected", "accepted"]


def test_birth_date_and_height_complete_a_report_and_are_no_reading(site):
    study_id, api = site.study(PatientBirthDate=""), site.api()
    assert api.get(f"/api/studies/{study_id}").json()["sd_score"] is None
    assert correct(api, study_id, birth_date="2015-03-01", height_cm=138).json()["age_months"] == 120
    assert readings(site) == []
    assert correct(api, study_id, bone_age_months=120).json()["adult_height_cm"] == pytest.approx(138 / 0.862, abs=0.1)


def test_supplying_the_sex_has_the_image_assessed(site):
    image = radiograph(PatientSex="O")
    study_id, api = site.study(image), site.api()
    assert api.post(f"/api/studies/{study_id}/accept", json={"result_id": 1}).status_code == 409
    assert correct(api, study_id, sex="M").json()["status"] == "waiting"
    assert correct(api, study_id, bone_age_months=100).status_code == 409
    site.work()
    study = api.get(f"/api/studies/{study_id}").json()
    assert (study["status"], study["sex"]) == ("assessed", "M")
    assert study["bone_age_months"] == expected_age(changed(image, PatientSex="M"))
    assert any("reader1 set the sex to male" in note for note in study["notes"])


def test_a_reader_gives_a_refused_image_an_age(site):
    study = correct(site.api(), site.study(sees=Sees.HALF_A_HAND), bone_age_months=90, scale="TW3").json()
    assert (study["status"], study["bone_age_months"], study["scale"], study["reason"]) == ("assessed", 90, "TW3", None)


def test_after_retention_a_correction_works_or_says_why_not(make_site):
    site = make_site(retention={"keep_days": 0})
    study_id, api = site.study(), site.api()
    site.execute(update(DeliveryRow).values(state="sent", sent_at=1))
    retention.sweep(site.node)
    assert api.get(f"/api/studies/{study_id}/radiograph.png").status_code == 404
    assert "Enter your own bone age" in correct(api, study_id, sex="M").json()["detail"]
    study = correct(api, study_id, sex="M", bone_age_months=200).json()
    assert (study["pixels_kept"], study["sex"], study["bone_age_months"]) == (False, "M", 200)
    assert Image.open(BytesIO(api.get(f"/api/studies/{study_id}/picture.png").content)).width == 1200


def test_of_readers_who_correct_at_once_one_wins_and_the_others_are_told(site_on_each_database):
    site = site_on_each_database
    address, clients = f"/api/studies/{site.study()}", [site.api(f"reader{n}") for n in range(4)]

    def change(client):
        return client.post(f"{address}/correct", json={"result_id": 1, "bone_age_months": 200}).status_code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(change, clients)) == [200, 409, 409, 409]
    assert clients[0].post(f"{address}/accept", json={"result_id": 1}).status_code == 409
    assert len(readings(site)) == 1


def test_another_studys_result_cannot_be_corrected_through_this_one(site):
    site.study()
    answer = site.api().post(f"/api/studies/{site.study()}/correct", json={"result_id": 1, "bone_age_months": 200})
    assert answer.status_code == 409
    assert len(site.all(ResultRow)) == 2


def test_the_form_says_what_is_wrong_and_keeps_what_was_typed(site):
    address, browser = f"/studies/{site.study()}/correct", site.browser()
    for typed, why in [
        ({"years": ""}, "Nothing would change"),
        ({"sex": "F"}, "Nothing would change"),
        ({"years": "10", "months": "126"}, "0 to 11 months"),
        ({"years": "126"}, "between 0 and 20 years"),
        ({"months": "13"}, "13 years or 13 months?"),
        ({"years": "nan"}, "between 0 and 20 years"),
        ({"height_cm": "1.38"}, "greater than or equal to"),
        ({"birth_date": "2026-01-01"}, "after the study date"),
        ({"birth_date": "0015-03-01"}, "1900"),
    ]:
        page = browser.submit(address, result_id=1, **typed).text
        assert why in page.partition('role="alert">')[2].partition("<")[0]
        assert all(f'value="{value}"' in page for value in typed.values())
    assert len(site.all(ResultRow)) == 1


def test_an_age_far_from_the_reported_one_is_queried_before_it_is_sent(site):
    study_id, browser = site.study(), site.browser()
    correct(site.api(), study_id, bone_age_months=200)
    page = browser.submit(f"/studies/{study_id}/correct", result_id=2, years="0", months="16").text
    assert "You entered 1 y 4 m, far from the reported 16 y 8 m" in page
    assert 'name="queried" value="16.0"' in page
    assert len(site.all(ResultRow)) == 2
    browser.submit(f"/studies/{study_id}/correct", result_id=2, years="0", months="16", queried="16.0")
    assert site.all(ResultRow)[-1].bone_age_months == 16


def test_retry_makes_only_that_studys_failed_deliveries_due(site):
    study_id, _, browser = site.study(), site.study(), site.browser()
    site.execute(update(DeliveryRow).values(last_error="Connection refused.", due_at=9e9))
    assert "Retry now" in browser.get(f"/studies/{study_id}").text
    browser.submit(f"/studies/{study_id}/retry")
    assert [row.due_at for row in site.all(DeliveryRow)] == [0, 0, 9e9, 9e9]
    assert site.api().post("/api/retry").json() == {"deliveries": 4}


def test_a_trial_is_sent_nowhere_and_leaves_the_real_study_untouched(site, tmp_path):
    image, api = radiograph(rows=600), site.api()
    queued = api.post("/api/trials", files={"file": save(image, tmp_path / "a.dcm").read_bytes()})
    assert (queued.status_code, queued.json()["status"]) == (202, "waiting")
    site.work()
    trial = correct(api, queued.json()["id"], bone_age_months=200).json()
    assert (trial["trial"], trial["reports"][1]["bone_age_months"]) == (True, expected_age(image))
    assert site.all(DeliveryRow) == readings(site) == api.get("/api/scanners").json()["scanners"] == []

    real = api.get(f"/api/studies/{site.study(image)}").json()
    assert (real["bone_age_months"], real["delivery"], real["others"]) == (expected_age(image), "pending", [])


def test_a_png_is_tried_with_the_sex_given_and_other_files_say_why_not(site):
    browser = site.browser()
    Image.effect_noise((Sees.HAND, 200), 40).save(png := BytesIO(), "PNG")
    for content, sex, words in [
        (png.getvalue(), "m", "(male) is"),
        (png.getvalue(), "", "unknown"),
        (b"a shopping list", "F", "not a DICOM, PNG or JPEG"),
    ]:
        address = browser.submit("/try", files={"file": ("../../hand", content)}, sex=sex).url
        site.work()
        assert words in browser.get(address).text.replace("Unknown", "unknown")
    assert "not empty" in browser.submit("/try", files={"file": ("hand", b"")}).text
    assert len(site.all(ImageRow)) == 3
    assert list(site.node.spool.incoming.iterdir()) == []
