import resource
import socket
import sqlite3
import struct
import zlib
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from random import Random

import pytest
from pydicom import Dataset, config, dcmread, uid
from pynetdicom import _config, build_context
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.pdu_primitives import P_DATA

from boneage.inference.reading import TRANSFER_SYNTAXES
from boneage.node.clinic.forms import Form
from boneage.node.delivery.dimse import associate
from boneage.node.delivery.transport import UnreachableError
from boneage.node.intake.listener import Listener
from boneage.node.ledger.tables import ImageRow
from boneage.node.settings import Destination
from tests.support.double import Sees
from tests.support.images import expected_age, radiograph, save
from tests.support.node import send
from tests.support.pacs import bone_age, words
from tests.support.peers import storescu
from tests.support.tools import run, wait_for

SETTINGS = {"listener": {"max_associations": 4, "max_image_mb": 40, "timeout_seconds": 3}}
CR = uid.ComputedRadiographyImageStorage


def connect(port, syntax=uid.ExplicitVRLittleEndian):
    return associate(
        "MODALITY", Destination(ae_title="BONEAGE", host="127.0.0.1", port=port), [build_context(CR, syntax)]
    )


def send_bytes(node, data_set, tmp_path, syntax=uid.ExplicitVRLittleEndian):
    """The answer to a C-STORE of exactly these bytes."""
    empty = Dataset()
    empty.file_meta = dcmread(save(radiograph(), tmp_path / "raw.dcm")).file_meta
    empty.file_meta.TransferSyntaxUID = syntax
    file = BytesIO(bytes(128) + b"DICM")
    file.seek(0, 2)
    file.write(encode(empty.file_meta, False, True))
    (tmp_path / "raw.dcm").write_bytes(file.getvalue() + data_set)
    association = connect(node.port, syntax)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
        answer = association.send_c_store(tmp_path / "raw.dcm")
    association.release()
    return answer


def store_request(image):
    request, message = C_STORE(), C_STORE_RQ()
    request.MessageID, request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = 1, CR, image.SOPInstanceUID
    request.DataSet = BytesIO(encode(image, False, True))
    message.primitive_to_message(request)
    return message


def begin_image(node):
    """An association whose image stops in the middle of a PDU. Returns its socket."""
    association, image = connect(node.port), radiograph(rows=2000)
    stream = b"".join(P_DATA_TF(data).encode() for data in store_request(image).encode_msg(1, 16384))
    association.dul.socket.socket.sendall(stream[:100_000])
    return association.dul.socket.socket


def drafts(node):
    return list(node.handle.spool.incoming.iterdir())


def assessed(node, image):
    node.send(image)
    return bone_age(node.pacs.wait_for_reports(image)[0]) == expected_age(image)


def test_echo_is_answered(node):
    assert run("echoscu", "127.0.0.1", node.port).returncode == 0


def test_load_balancers_probes_take_no_slot_and_leave_nothing_behind(node):
    (listener,) = node.children("listener")
    assert assessed(node, radiograph())
    before = listener.num_threads(), listener.num_fds(), listener.memory_info().rss
    with ExitStack() as held:
        for number in range(400):
            probe = socket.create_connection(("127.0.0.1", node.port))
            if number % 3 == 0:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # closes by RST
            held.enter_context(probe) if number >= 380 else probe.close()
        assert assessed(node, radiograph())  # on the first try, with five times as many probes open as slots
    wait_for(lambda: listener.num_threads() <= before[0] and listener.num_fds() <= before[1])
    assert listener.memory_info().rss < before[2] + 10e6


@pytest.mark.parametrize("how", ["stalls", "dies"])
def test_sender_that_stops_mid_image_frees_its_slot_and_leaves_no_file(node, how):
    connections = [begin_image(node) for _ in range(4)]
    wait_for(lambda: drafts(node))
    if how == "dies":
        for connection in connections:
            connection.shutdown(socket.SHUT_RDWR)
    wait_for(lambda: not drafts(node))
    wait_for(lambda: run("echoscu", "127.0.0.1", node.port).returncode == 0)


@pytest.mark.parametrize("seed", range(12))
def test_data_set_is_stored_byte_for_byte_however_the_sender_cuts_it_up(node, seed):
    random, association, image = Random(seed), connect(node.port), radiograph(rows=2000)
    data = encode(image, False, True)
    pdus, rest = [next(store_request(image).encode_msg(1, 0))], data
    while rest:
        size = random.choice([0, 1, 2, 5, 6, 7, 4096, 131_071, 131_072, 131_073, 300_000])
        fragment, rest = rest[:size], rest[size:]
        if random.random() < 0.7:
            pdus.append(P_DATA())
        pdus[-1].presentation_data_value_list.append((1, (b"\0" if rest else b"\2") + fragment))
    stream = BytesIO(b"".join(P_DATA_TF(pdu).encode() for pdu in pdus))
    while piece := stream.read(random.choice([1, 3, 9, 50_000])):
        association.dul.socket.socket.sendall(piece)
    wait_for(lambda: node.rows(image))
    association.abort()
    assert node.handle.spool.path(node.rows(image)[0].spool_name).read_bytes().endswith(data)


def test_abort_between_two_fragments_leaves_no_file(node):
    association, image = connect(node.port), radiograph(rows=2000)
    for pdu in list(store_request(image).encode_msg(1, 16384))[:5]:
        association.dul.send_pdu(pdu)
    wait_for(lambda: drafts(node))
    association.abort()
    wait_for(lambda: not drafts(node))
    assert not node.rows(image)


def test_association_past_the_limit_is_told_to_retry(make_bench, pacs):
    bench = make_bench(pacs, listener={"max_associations": 2})
    listener, port = Listener(bench.node), bench.node.settings.listener.port
    held = [connect(port) for _ in range(2)]
    with pytest.raises(UnreachableError, match="Local limit exceeded"):
        connect(port)
    for association in held:
        association.release()
    listener.stop()


@pytest.mark.parametrize(
    ("convert", "offer"),
    [
        (("dcmcjpeg", "+e1"), "-xs"),
        (("dcmconv", "+ti"), "-xi"),
        (("dcmconv", "+tb"), "-xb"),
        (("dcmconv", "+td"), "-xd"),
    ],
)
def test_sender_that_offers_one_syntax_is_accepted(node, tmp_path, convert, offer):
    image = radiograph()
    run(*convert, save(image, tmp_path / "plain.dcm"), tmp_path / "sent.dcm")
    assert storescu(node.port, "--required", offer, tmp_path / "sent.dcm").returncode == 0
    assert bone_age(node.pacs.wait_for_reports(image)[0]) == expected_age(image)
    stored = dcmread(node.handle.spool.path(node.rows(image)[0].spool_name))
    assert stored.file_meta.TransferSyntaxUID == dcmread(tmp_path / "sent.dcm").file_meta.TransferSyntaxUID


def test_exactly_the_syntaxes_that_can_be_decoded_are_accepted(node):
    peer = Destination(ae_title="BONEAGE", host="127.0.0.1", port=node.port)
    association = associate("MODALITY", peer, [build_context(CR, syntax) for syntax in uid.AllTransferSyntaxes])
    accepted = {context.transfer_syntax[0] for context in association.accepted_contexts}
    association.release()
    assert accepted == set(TRANSFER_SYNTAXES)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("odd", ["1.2/../../../escaped", "..", "1.02.003", "1." + "23." * 22 + "45"])
def test_odd_uids_build_no_path_and_go_back_unchanged(node, odd):
    with config.disable_value_validation():
        image = radiograph(StudyInstanceUID=odd, SOPInstanceUID=odd, SeriesInstanceUID=odd, PatientID="../007/x")
        assert assessed(node, image)
        for form in (Form.SR, Form.PICTURE):
            (report,) = node.pacs.wait_for_reports(image, form=form)
            assert (report.StudyInstanceUID, report.PatientID) == (odd, "../007/x")
    assert not list(node.folder.parent.rglob("escaped*"))


def test_nearly_full_disk_gets_out_of_resources(make_bench, pacs):
    bench = make_bench(pacs, listener={"min_free_mb": 1 << 40})
    listener = Listener(bench.node)
    assert send(bench.node.settings.listener.port, radiograph(), radiograph()) == [0xA700] * 2
    listener.stop()
    assert not bench.all(ImageRow)


def test_write_that_fails_midway_gets_out_of_resources_and_leaves_no_file(node):
    (listener,) = node.children("listener")
    node.settle()
    image = radiograph(rows=60000)
    limits = listener.rlimit(resource.RLIMIT_FSIZE)
    listener.rlimit(resource.RLIMIT_FSIZE, (10_000_000, limits[1]))
    answers = send(node.port, image)
    listener.rlimit(resource.RLIMIT_FSIZE, limits)
    assert (answers, node.rows(image), drafts(node)) == ([0xA700], [], [])
    assert assessed(node, radiograph())


def test_ledger_that_is_down_gets_out_of_resources_until_it_is_back(make_bench, pacs, postgres):
    bench = make_bench(pacs, ledger={"url": postgres.new_database()})
    listener, port = Listener(bench.node), bench.node.settings.listener.port
    postgres.kill()
    answers = send(port, radiograph())
    postgres.start()
    assert answers + send(port, radiograph()) == [0xA700, 0]
    listener.stop()
    assert len(bench.all(ImageRow)) == sum(map(len, bench.node.spool.files())) == 1


def test_sqlite_ledger_that_another_program_holds_gets_out_of_resources(make_bench, pacs):
    bench = make_bench(pacs)
    listener = Listener(bench.node)
    with closing(sqlite3.connect(bench.node.ledger.url.database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert send(bench.node.settings.listener.port, radiograph()) == [0xA700]
    listener.stop()


def test_whole_study_routed_back_is_taken_and_adds_nothing(node):
    image = radiograph()
    assert assessed(node, image)
    node.settle()
    offers, ours = len(node.pacs.offers), [*node.pacs.reports(image), *node.pacs.reports(image, Form.PICTURE)]
    node.send(image, *ours, calling_ae="PACS")
    node.settle()
    assert len(node.pacs.offers) == offers
    assert [node.rows(each)[-1].reason for each in (image, *ours)] == ["duplicate", "own_object", "own_object"]


@pytest.mark.parametrize(
    ("reason", "attributes"),
    [
        ("other_body_part", {"BodyPartExamined": "CHEST", "StudyDescription": "Chest"}),
        ("no_hand", {"sees": Sees.NO_HAND, "BodyPartExamined": None, "StudyDescription": None}),
        ("not_a_radiograph", {"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}),
        ("not_a_radiograph", {"SOPClassUID": uid.XRayRadiationDoseSRStorage, "Modality": "SR"}),
        ("not_a_radiograph", {"SOPClassUID": "2.25.1234567", "Modality": "MR"}),
        ("for_processing", {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing, "Modality": "DX"}),
        ("adult", {"PatientBirthDate": "19800101", "StudyDescription": "Hand, trauma"}),
        ("annotated", {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Manufacturer": "BoneXpert"}),
    ],
)
def test_what_is_not_for_us_is_taken_and_ignored(node, reason, attributes):
    node.settle()
    offers = len(node.pacs.offers)
    node.send(image := radiograph(**attributes))
    node.settle()
    assert [(row.outcome, row.reason) for row in node.rows(image)] == [("ignored", reason)]
    assert len(node.pacs.offers) == offers


def test_adult_is_assessed_where_bone_age_is_asked_for(node):
    assert assessed(node, radiograph(PatientBirthDate="20000101", StudyDescription="Bone age"))


def test_site_can_limit_work_by_description_or_code(make_bench, pacs):
    bench = make_bench(pacs, triage={"descriptions": ["skeletal age"], "procedure_codes": ["XR77"]})
    code = Dataset()
    code.CodeValue = "XR77"
    images = radiograph(StudyDescription="XR Skeletal-Age"), radiograph(ProcedureCodeSequence=[code]), radiograph()
    assert [row.outcome for row in bench.run(*images)] == ["assessed", "assessed", "ignored"]


def test_truncated_data_set_is_refused_as_damaged(node, tmp_path):
    image = radiograph()
    assert send_bytes(node, encode(image, False, True)[:-5000], tmp_path).Status == 0
    (refusal,) = node.pacs.wait_for_reports(image)
    assert (bone_age(refusal), "damaged" in words(refusal)) == (None, True)


def test_object_with_no_study_is_turned_away_with_the_cause(node, tmp_path):
    answer = send_bytes(node, encode(radiograph(StudyInstanceUID=None), False, True), tmp_path)
    assert (answer.Status, "No Study Instance UID" in answer.ErrorComment) == (0xC000, True)


class TestLimits:
    @pytest.fixture(autouse=True)
    def _under_a_cap_on_memory(self, node):
        """Each process may take 700 MB more than it has. Past that it would fail, and the test with it."""
        processes = node.children()
        for process in processes:
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + (700 << 20), -1))
        yield
        assert assessed(node, radiograph())
        assert node.children() == processes
        wait_for(lambda: not drafts(node))

    def test_object_past_the_size_limit(self, node, tmp_path):
        answer = send_bytes(node, encode(radiograph(PixelData=bytes(41 << 20)), False, True), tmp_path)
        assert (answer.Status, answer.ErrorComment) == (0xC000, "The object is past the limit of 40 MB.")

    def test_image_past_the_pixel_limit(self, node):
        node.send(image := radiograph(Rows=10001, Columns=10001))
        assert "100 megapixels" in words(node.pacs.wait_for_reports(image)[0])

    def test_nesting_past_the_limit(self, node, tmp_path):
        opening = struct.pack("<HH2sHIHHI", 0x0008, 0x1140, b"SQ", 0, 0xFFFFFFFF, 0xFFFE, 0xE000, 0xFFFFFFFF)
        answer = send_bytes(node, opening * 5000, tmp_path)
        assert (answer.Status, "nested sequences" in answer.ErrorComment) == (0xC000, True)

    def test_small_stream_that_inflates_to_two_gigabytes(self, node, tmp_path):
        image = radiograph(PixelData=b"")
        packer = zlib.compressobj(wbits=-15)
        start = packer.compress(encode(image, False, True)[:-4] + struct.pack("<I", 1 << 31))
        start += packer.flush(zlib.Z_FULL_FLUSH)
        megabyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
        stream = start + megabyte * 2048 + packer.flush()
        assert send_bytes(node, stream, tmp_path, uid.DeflatedExplicitVRLittleEndian).Status == 0
        assert "256 MB" in words(node.pacs.wait_for_reports(image)[0])

    @pytest.mark.parametrize("greeting", [struct.pack(">BBI", 1, 0, 0xFFFFFFFF), b"GET / HTTP/1.1\r\n\r\n"])
    def test_pdu_of_four_gigabytes_or_another_protocol(self, node, greeting):
        with closing(socket.create_connection(("127.0.0.1", node.port), timeout=60)) as connection:
            connection.sendall(greeting)
            with suppress(ConnectionResetError):
                assert connection.recv(1) in (b"", b"\x07")  # closed, or A-ABORT
