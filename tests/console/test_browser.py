"""`boneage serve`, Chromium and Orthanc, as a department has them."""

import subprocess

import pytest

from boneage.node.clinic.forms import Form
from boneage.node.console.links import base_url
from tests.console.sites import PASSWORD
from tests.support.images import expected_age, radiograph, save
from tests.support.pacs import bone_age, predecessor, words
from tests.support.tools import is_listening, tool

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

NAME = "<script>alert(1)</script>^TEST"


@pytest.fixture
def page():
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    chromium = tool("chromium")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page(permissions=["clipboard-read", "clipboard-write"])
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
        browser.close()


def test_a_reader_logs_in_finds_a_study_corrects_it_and_the_replacement_reaches_orthanc(
    start_node, orthanc, page, tmp_path
):
    node = start_node(orthanc, console={"enabled": True})
    image = radiograph(PatientName=NAME, PatientID="MARKER-ID")
    node.send(radiograph(), image)
    add_user = [*node.program, "user", "add", "reader1", "--config", node.config]
    subprocess.run(add_user, input=PASSWORD + "\n", text=True, check=True)
    node.wait(lambda: is_listening(node.settings.console.port), "the console")
    node.settle()
    root, complaints, requests = base_url(node.settings.console), [], []
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    page.goto(root)
    page.get_by_label("Name").fill("reader1")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.get_by_role("searchbox").fill("marker")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="<script>alert(1)</script>, TEST").click()
    expect(page.locator("img.report")).to_have_js_property("naturalWidth", 1200)
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("Bone age by the Greulich-Pyle method (female)")

    months = round(expected_age(image)) + 14
    page.get_by_label("years").fill(str(months // 12))
    page.get_by_label("months").fill(str(months % 12))
    expect(page.get_by_role("button", name="Accept")).to_be_disabled()
    page.get_by_role("button", name="Issue a replacement").click()
    expect(page.get_by_role("status")).to_contain_text("replaces the earlier one")
    expect(page.locator(".tag.sent")).to_have_count(4)

    arrived = orthanc.instances(StudyInstanceUID=image.StudyInstanceUID)
    reports = {bone_age(each): each for each in arrived if each.SOPClassUID == Form.SR.sop_class_uid}
    assert set(reports) == {expected_age(image), months}
    assert predecessor(reports[months]) == reports[expected_age(image)].SOPInstanceUID
    assert "reader1 set the bone age" in words(reports[months])
    assert sum(each.SOPClassUID == Form.PICTURE.sop_class_uid for each in arrived) == 2

    trial = radiograph()
    page.get_by_role("link", name="Try a file").click()
    page.get_by_label("A hand radiograph").set_input_files(save(trial, tmp_path / "trial.dcm"))
    page.get_by_role("button", name="Assess").click()
    expect(page.get_by_text(f"({expected_age(trial):g} months)").first).to_be_visible()
    assert orthanc.instances(StudyInstanceUID=trial.StudyInstanceUID) == []

    assert complaints == []
    assert all(url.startswith(root) for url in requests)
    assert "marker" not in node.log.lower()
