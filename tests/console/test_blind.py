import json
import re
from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image
from sqlalchemy import insert, update

from boneage.inference.assessment import Scale
from boneage.node.ledger.accounts import Role
from boneage.node.ledger.labels import labels
from boneage.node.ledger.readings import ReadingRow
from boneage.node.ledger.tables import ImageRow, ResultRow
from boneage.node.reports.wording import years_and_months
from tests.console.sites import correct
from tests.support.double import DoubleAssessor, Sees
from tests.support.images import expected_age, radiograph


def test_nothing_gives_the_age_away_until_the_reader_has_answered(site_on_each_database):
    site = site_on_each_database
    image = radiograph(PatientName="MARKER^NAME", PatientID="MARKER", PatientBirthDate="20020301", StudyDate="20210301")
    study_id, age = site.study(image), expected_age(image)
    site.api("reader2").post(f"/api/studies/{study_id}/accept", json={"result_id": 1})
    browser, api = site.browser("admin", Role.ADMINISTRATOR), site.api("admin", Role.ADMINISTRATOR)
    hand = api.post("/api/blind").json()
    # The child's next report quotes the hidden one in its trend.
    later = site.study(PatientID="MARKER", PatientBirthDate="20020301", StudyDate="20220301")
    pages = ["/", "/studies.csv", "/audit", f"/studies/{study_id}", f"/studies/{later}"]
    calls = ["/api/studies", "/api/studies.csv", "/api/audit", f"/api/studies/{study_id}", f"/api/studies/{later}"]

    def telling():
        texts = {path: browser.get(path).text for path in pages} | {path: api.get(path).text for path in calls}
        spelt = rf"(?<![\d.]){age:g}(?= months)|[:,]{age}[,}}]|{years_and_months(age)}"
        return [path for path, text in texts.items() if re.search(spelt, text)]

    assert telling() == []
    assert api.post("/api/blind").json() == hand
    assert set(hand) == {"ticket", "sex", "scale"}
    assert not re.search("MARKER|2002-|/studies/", browser.get("/blind").text + json.dumps(hand))
    for each in (study_id, later):
        for file in ("picture.png", "report.pdf"):
            assert browser.get(f"/studies/{each}/{file}").status_code == 403
            assert api.get(f"/api/studies/{each}/{file}").status_code == 403
    for action in ("accept", "correct"):
        assert api.post(f"/api/studies/{study_id}/{action}", json={"result_id": 1}).status_code == 403
    picture = np.asarray(Image.open(BytesIO(api.get(f"/api/blind/{hand['ticket']}/hand.png").content)), int)
    assert np.ptp(picture) > 200
    assert np.ptp(picture, axis=2).max() < 10, "nothing is drawn on it"
    assert site.api("reader2").get(f"/api/studies/{study_id}").json()["bone_age_months"] == age

    answer = api.post(f"/api/blind/{hand['ticket']}/read", json={"bone_age_months": 222})
    assert answer.json() == {"study_id": study_id, "reader_months": 222, "model_months": age, "mature": False}
    assert telling() == pages + calls
    assert [(row.kind, row.months) for row in site.all(ReadingRow)] == [("accepted", age), ("blind", 222)]
    assert len(site.all(ResultRow)) == 2
    assert api.post(f"/api/blind/{hand['ticket']}/read", json={"bone_age_months": age}).status_code == 404


def test_only_unseen_assessed_hands_that_are_still_kept_are_offered(site):
    api = site.api()
    api.get(f"/api/studies/{site.study()}")
    site.study(PatientID="SEEN LATER")
    api.get(f"/api/studies/{site.study(PatientID='SEEN LATER')}/picture.png")
    correct(site.api("reader2"), site.study(sees=Sees.NO_HAND), bone_age_months=100)
    site.execute(update(ImageRow).where(ImageRow.id == site.study()).values(spool_name=None))
    assert api.post("/api/blind").json() is None

    site.study()
    ticket = api.post("/api/blind").json()["ticket"]
    assert site.api("reader2").get(f"/api/blind/{ticket}/hand.png").status_code == 404
    assert api.post(f"/api/blind/{ticket}/pass").status_code == 204
    assert api.post("/api/blind").json() is None
    assert site.api("reader2").post("/api/blind").json() is not None


def test_reading_blind_through_the_pages(site):
    image, browser = radiograph(), site.browser()
    site.study(image)
    assert "1 hand is waiting" in browser.get("/blind").text
    address = re.search(r"/blind/\w+/read", browser.submit("/blind").text)[0]
    assert "Enter your bone age" in browser.submit(address, years="").text
    page = browser.submit(address, years="18", months="6").text
    assert "18 y 6 m" in page
    assert years_and_months(expected_age(image)) in page
    assert "No hand is waiting" in site.browser("reader2").get("/blind").text


def test_at_or_above_is_never_shown_or_judged_as_an_exact_age(site_on_each_database, monkeypatch):
    site, assess = site_on_each_database, DoubleAssessor._assess
    mature = {"bone_age_months": 192, "interval_months": (185, 215), "mature": True}
    monkeypatch.setattr(DoubleAssessor, "_assess", lambda *given: replace(assess(*given), **mature))
    older, younger, browser = site.study(), site.study(), site.browser()
    browser.submit(f"/studies/{younger}/correct", result_id=2, years="15")
    page = browser.submit(re.search(r"/blind/\w+/read", browser.submit("/blind").text)[0], years="18").text
    assert "≥ 16 y 0 m" in page
    assert "Model minus you" not in page
    assert "≥ 16 y 0 m<small>replaced" in browser.get(f"/studies/{younger}").text
    with site.node.ledger.reading() as session:
        known = labels(session, Scale.GREULICH_PYLE)
    assert [known[each].model_months - known[each].months for each in (older, younger)] == [0, 12]


def test_the_sample_is_the_configured_share(make_site, ledger_settings):
    site, numbers = make_site(ledger=ledger_settings), range(1, 1001)
    with site.node.ledger.writing() as session:
        session.execute(insert(ImageRow), [{"outcome": "assessed", "spool_name": "x"} for _ in numbers])
        results = [{"image_id": n, "outcome": "assessed", "model_id": "m", "document": {}} for n in numbers]
        session.execute(insert(ResultRow), results)
    assert 45 <= int(re.search(r"(\d+) hands are waiting", site.browser().get("/blind").text)[1]) <= 55
