"""The benchmark's ratios mean something only while its baseline does the product's job."""

import pytest

from boneage.inference import Assessor
from boneage.inference.bundle import Bundle
from tests.benchmarks.inputs import SMALL, Inputs
from tests.benchmarks.rig import Rig, send


def test_the_usual_way_returns_a_report_and_a_picture_with_about_our_age(tmp_path):
    rig = Rig(tmp_path, Bundle.open(), Inputs(tmp_path, 1), share=0)
    files = rig.inputs.files(SMALL)
    try:
        with rig.usual() as peer:
            send(peer.port, files)
            rig.pacs.collect(1)
    finally:
        rig.pacs.stop()
    assert rig.pacs.months == pytest.approx([Assessor().assess(files[0]).bone_age_months], abs=4)
