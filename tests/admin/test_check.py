import socket

import imagecodecs
import pytest

from boneage.node.admin.checks.decoders import check_decoders
from boneage.node.admin.checks.installation import run_checks
from boneage.node.clinic.forms import DICOM_FORMS, Form
from boneage.node.errors import NodeError
from boneage.node.runtime.metrics import exposition
from boneage.node.settings import load_settings
from tests.support.bench import Bench
from tests.support.images import radiograph
from tests.support.node import RunningNode, write_config
from tests.support.pacs import ScriptedPacs
from tests.support.tools import free_port


def faults(folder, *destinations, **sections):
    settings = load_settings(write_config(folder, *destinations, **sections))
    return {check.name: check.detail for check in run_checks(settings) if check.state == "FAILED"}


def test_a_sound_node_passes_and_the_pacs_is_sent_nothing(orthanc, tmp_path):
    before = orthanc.find("Instance")
    everything = orthanc.destination | {"forms": list(DICOM_FORMS)}
    with RunningNode(tmp_path, everything, orthanc.stow_destination, real=True) as node:
        done = node.command("check")
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [line.split(maxsplit=1)[1].partition(":")[0] for line in done.stdout.splitlines() if line.startswith("ok")]
    assert set(passed) >= {"Configuration", "Database", "Broker", "Disk", "Decoders", "Engine", "Destination DICOMWEB"}
    assert "answers, and takes sr, enhanced-sr, picture, pdf" in done.stdout
    assert orthanc.find("Instance") == before


def test_each_fault_is_named_with_its_remedy_and_hides_no_other(tmp_path):
    (tmp_path / "sd.csv").write_text("sex,age,sd\n")
    down = {"ae_title": "DOWN", "host": "127.0.0.1", "port": free_port()}
    with socket.create_server(("127.0.0.1", 0)) as squatter, ScriptedPacs(forms=[Form.PICTURE]) as choosy:
        sections = {
            "listener": {"port": squatter.getsockname()[1], "min_free_mb": 2**40},
            "console": {"enabled": True, "tls": {"certificate": "none.pem", "key": "none.key"}},
            "reports": {"sd_table": "sd.csv"},
            "worker": {"model": "no-bundle"},
            "broker": {"url": f"redis://:secret@127.0.0.1:{free_port()}/0"},
        }
        with RunningNode(tmp_path, down, choosy, real=True, environment={"TZ": "Europe/Berln"}, **sections) as node:
            done = node.command("check")
    remedies = {
        "Time": "is no time zone",
        "Disk": "Make room",
        "Listener": "change listener.port",
        "Console": "none.pem",
        "Reports": "'age_months' or 'age_years'",
        "Engine": "no-bundle",
        "Broker": "that Redis runs",
        "Destination DOWN": "Check its host, port",
        "Destination PACS": 'does not take Comprehensive SR Storage ("sr")',
    }
    failed = dict(line[8:].split(": ", 1) for line in done.stdout.splitlines() if line.startswith("FAILED"))
    assert (done.returncode, set(failed)) == (1, set(remedies))
    assert {name: failed[name] for name in remedies if remedies[name] not in failed[name]} == {}
    assert "secret" not in done.stdout + done.stderr


def test_without_the_database_the_rest_is_still_tried(pacs, tmp_path):
    ledger = {"url": f"postgresql://boneage:secret@127.0.0.1:{free_port()}/none"}
    checks = {c.name: c for c in run_checks(load_settings(write_config(tmp_path, pacs, ledger=ledger)))}
    states = [checks[name].state for name in ("Database", "Engine", "Decoders", "Destination PACS")]
    assert states == ["FAILED", "skipped", "ok", "ok"]
    assert "secret" not in checks["Database"].detail


def test_postgresql_and_redis_pass(pacs, postgres, redis, tmp_path):
    servers = {"ledger": {"url": postgres.new_database()}, "broker": {"url": redis.new_database()}}
    assert set(faults(tmp_path, pacs, worker={"model": "no-bundle"}, **servers)) == {"Engine"}


def test_a_running_nodes_port_is_no_fault_but_an_open_spool_is(pacs, start_node):
    node = start_node(pacs)
    node.settings.spool_dir.chmod(0o755)
    found = faults(node.folder, pacs, listener={"port": node.port}, worker={"model": "no-bundle"})
    assert set(found) == {"Disk", "Engine"}
    assert "chmod 700" in found["Disk"]


def test_a_broken_decoder_is_named(monkeypatch):
    assert "HTJ2K" in check_decoders()
    monkeypatch.setattr(imagecodecs, "packbits_decode", lambda *_, out: bytes(range(256)) * 256)
    with pytest.raises(NodeError, match=r"^RLE images would be refused"):
        check_decoders()


def test_hl7_and_fhir_destinations_are_checked_and_counted_like_any_other(tmp_path):
    ris = {"name": "RIS", "protocol": "hl7", "host": "127.0.0.1", "port": free_port()}
    ehr = {"name": "EHR", "protocol": "fhir", "url": f"http://127.0.0.1:{free_port()}/fhir"}
    assert set(faults(tmp_path, ris, ehr, worker={"model": "none"})) == {"Engine", "Destination RIS", "Destination EHR"}
    with Bench(tmp_path, ris, ehr) as bench:
        bench.run(radiograph())
        metrics = exposition(bench.node)[0].decode()
    assert all(f'boneage_undelivered_objects{{destination="{name}"}} 1.0' in metrics for name in ("RIS", "EHR"))
