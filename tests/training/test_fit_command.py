"""`boneage-train fit` and `export` as a site runs them: a folder, labels, and the shipped model to start from."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from boneage.inference import Assessor
from boneage.inference.bundle import DETECTOR_GRAPH, Bundle
from boneage.inference.spreadsheet import SpreadsheetError
from boneage.training.detector.labels import read_regions
from tests.support import outbound
from tests.support.tools import free_port, wait_for

BIN = Path(sys.executable).parent
HAND = Path(__file__).parents[2] / "node" / "demo-hand.png"
RECIPE = """
scale = "TW3"
calibration_share = 0.5
preprocessing = { height_px = 128, width_px = 96 }
limits = { whole_score = 0 }
cascade.schedule = { epochs = 3, batch = 4 }
"""


@pytest.fixture
def site(tmp_path):
    hand = cv2.resize(cv2.imread(str(HAND), cv2.IMREAD_GRAYSCALE), (320, 400), interpolation=cv2.INTER_AREA)
    (tmp_path / "images").mkdir()
    for index in range(30):
        cv2.imwrite(str(tmp_path / "images" / f"{index}.png"), np.roll(hand, index - 15, axis=1))
    (tmp_path / "labels.csv").write_text("id,boneage,male\n" + "".join(f"{n},{110 + n},False\n" for n in range(30)))
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path


FIT = [BIN / "boneage-train", "fit", "images", "--labels", "labels.csv", "--out", "bundle", "--recipe", "recipe.toml"]


def run(site, *command):
    alone = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(command, cwd=site, capture_output=True, text=True, env=alone)


def test_fit_resumes_after_a_kill_and_writes_a_bundle_without_touching_the_network(site):
    traced = outbound.traced(site / "trace")
    with subprocess.Popen(FIT, cwd=site) as first:
        wait_for(lambda: list(site.glob("bundle.work/cascade-*.checkpoint")), "a checkpoint")
        first.kill()
    assert not (site / "bundle").exists()

    second = run(site, *traced, *FIT)
    assert second.returncode == 0, second.stderr
    assert "resuming after step" in second.stderr
    assert outbound.addresses(site / "trace") == set()
    bundle, shipped = Bundle.open(site / "bundle"), Bundle.open()
    assert bundle.manifest.parent == shipped.model_id
    assert bundle.manifest.files[DETECTOR_GRAPH] == shipped.manifest.files[DETECTOR_GRAPH]
    assert "non-commercial" in bundle.manifest.provenance.terms
    assert str(Path(sys.prefix)).encode() not in (site / "bundle" / "cascade.onnx").read_bytes()
    assessment = Assessor(bundle, cache_dir=site / "cache").assess(HAND, "F")
    assert (assessment.scale, assessment.model_id) == ("TW3", bundle.model_id)

    exported = run(site, BIN / "boneage-train", "export", "bundle", "--engine", "openvino")
    assert exported.returncode == 0, exported.stderr
    assert len(list((site / "bundle" / "engines").iterdir())) == 2


def test_fit_never_writes_over_a_folder(site):
    (site / "bundle").mkdir()
    (site / "bundle" / "kept").touch()
    refused = run(site, *FIT)
    assert (refused.returncode, refused.stderr.strip()) == (
        2,
        "bundle already exists. Choose another folder for the bundle.",
    )


def test_two_processes_under_torchrun_train_one_network(tmp_path):
    (tmp_path / "job.py").write_text(
        """
from pathlib import Path
import torch
from boneage.training import devices, loop
from boneage.training.recipe import Schedule

class Line:
    def __len__(self):
        return 64
    def draw(self, index, random):
        Path(f"seen-{devices.rank()}-{index}").touch()
        return {"x": torch.tensor([index / 64])}

with devices.process_group():
    network = torch.nn.Linear(1, 1)
    stage = loop.Stage("Line", Path("weights.safetensors"), Schedule(epochs=1, batch=2, learning_rate=0.1), 0)
    loop.train(network, Line(), lambda forward, batch: (forward(batch["x"]) - 3).abs().mean(), stage)
    Path(f"weight-{devices.rank()}").write_text(str(network.weight.item()))
"""
    )
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}", "job.py"]
    result = run(tmp_path, "env", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-m", "torch.distributed.run", *launch)
    assert result.returncode == 0, result.stderr
    shares = [{path.name.split("-")[2] for path in tmp_path.glob(f"seen-{rank}-*")} for rank in (0, 1)]
    assert len(shares[0]) == len(shares[1]) == 32
    assert not shares[0] & shares[1]
    assert (tmp_path / "weight-0").read_text() == (tmp_path / "weight-1").read_text()


def test_regions_are_read_from_boxes_or_derived_from_points(site):
    (site / "regions.csv").write_text(
        "Regions\nID;Label;X0;Y0;X1;Y1\n1;hand;0,1;0,1;0,9;0,9\n1;Carpal;0,4;0,7;0,6;0,9\n1;PHALANX;0,45;0,1;0,55;0,4\n"
        "2;kp_capitate;0,5;0,7;;\n2;kp_middle_tip;0,5;0,2;;\n2;kp_thumb_tip;0,2;0,5;;\n3;Hand;0;0;1;1\n"
    )
    marks = read_regions(site / "regions.csv", site / "images")
    boxed, pointed = (marks.pop(site / "images" / f"{name}.png").regions(200, 200) for name in (1, 2))
    assert not marks
    assert boxed.carpal == pytest.approx((80, 140, 120, 180))
    assert pointed.carpal == pytest.approx((79.5, 126, 120.5, 167))
    assert pointed.hand == pytest.approx((36, 37, 142, 173))


def test_regions_in_pixels_are_refused_with_their_row(site):
    (site / "regions.csv").write_text("id,label,x0,y0,x1,y1\n1,Hand,30,40,290,380\n")
    with pytest.raises(SpreadsheetError, match=r"row 2.*not a fraction"):
        read_regions(site / "regions.csv", site / "images")
