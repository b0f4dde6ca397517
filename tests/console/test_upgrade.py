import tarfile

import pytest

from boneage.node.ledger.accounts import Role
from boneage.node.ledger.tables import ImageRow
from tests.deploy.make_release_fixture import RELEASES


@pytest.mark.parametrize("release", sorted(RELEASES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_every_image_id_of_a_release_leads_to_its_studys_pages(release, make_site, tmp_path):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    site = make_site()
    browser, api = site.browser("upgrader", Role.ADMINISTRATOR), site.api("upgrader")
    for image in site.all(ImageRow):
        study = api.get(f"/api/studies/{image.id}").json()
        assert (study["id"], study["study_uid"]) == (image.study_id, image.study_uid)
        assert study["bone_age_months"] is None or study["status"] in ("assessed", "waiting")
        for path in (f"/studies/{image.id}", f"/children/{image.id}"):
            assert browser.get(path).status_code == 200
    for path in ("/", "/studies.xlsx", "/blind", "/scanners", "/audit", "/audit.xlsx", "/users", "/account"):
        assert browser.get(path).status_code == 200
