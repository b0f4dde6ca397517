"""Peers that are sloppy, slow or wrong, as senders and as the PACS."""

import socket
import struct
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from pydicom import uid
from pynetdicom import build_context
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu import P_DATA_TF

from boneage.node.clinic.forms import Form
from boneage.node.delivery.dimse import associate
from boneage.node.delivery.transport import DeliveryError, UnreachableError
from boneage.node.dicom.connection import Connection
from boneage.node.intake.listener import Listener
from boneage.node.reports.forms import render
from boneage.node.runtime.node import Node
from boneage.node.settings import Destination, load_settings
from tests.reports.cases import result
from tests.support.node import write_config
from tests.support.receivers import TcpPeer, check, deliver
from tests.support.tools import run, wait_for

CR, EXPLICIT = uid.ComputedRadiographyImageStorage, uid.ExplicitVRLittleEndian
RELEASE, ABORT = b"\x05\0\0\0\0\x04\0\0\0\0", b"\x07\0\0\0\0\x04\0\0\0\0"
VERSION_NAMES = [b"SCANNER\0\0\0", b"A VERSION NAME OF OVER SIXTEEN CHARACTERS", b"R\xf6ntgen\\1", b""]


def item(kind, value):
    return struct.pack(">BxH", kind, len(value)) + value


def pdu(kind, body):
    return struct.pack(">BxI", kind, len(body)) + body


def association_pdu(kind, contexts, called=b"BONEAGE         ", calling=b"CR1             ", name=b"1", protocol=1):
    user = item(0x51, struct.pack(">I", 16384)) + item(0x52, b"2.25.1\0") + item(0x55, name)
    head = struct.pack(">H2x16s16s32x", protocol, called, calling)
    return pdu(kind, head + item(0x10, b"1.2.840.10008.3.1.1.1") + contexts + item(0x50, user))


def request(syntax=EXPLICIT, sop_class=CR, **fields):
    context = item(0x20, b"\1\0\0\0" + item(0x30, sop_class.encode()) + item(0x40, syntax.encode()))
    return association_pdu(1, context, **fields)


def acceptance(**fields):
    contexts = (item(0x21, bytes([number, 0, 0, 0]) + item(0x40, EXPLICIT.encode())) for number in (1, 3, 5, 7, 9))
    return association_pdu(2, b"".join(contexts), **fields)


def next_pdu(connection):
    head = connection.recv(6, socket.MSG_WAITALL)
    return head + connection.recv(int.from_bytes(head[2:]), socket.MSG_WAITALL)


def store_command(move_originator=None):
    primitive, message = C_STORE(), C_STORE_RQ()
    primitive.MessageID, primitive.AffectedSOPClassUID, primitive.AffectedSOPInstanceUID = 1, CR, "2.25.1"
    primitive.MoveOriginatorApplicationEntityTitle = move_originator
    message.primitive_to_message(primitive)
    return (
        P_DATA_TF(next(message.encode_msg(1, 0))).encode().replace(b"\x08\x02\0\0\0\x01\x01", b"\x08\x02\0\0\0\x01\0")
    )


def fragment(data):
    return pdu(4, struct.pack(">IBB", len(data) + 2, 1, 0) + data)


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    senders = [{"ae_title": title, "addresses": ["127.0.0.1"]} for title in ("CR1", "TIDY")]
    nowhere = {"ae_title": "PACS", "host": "127.0.0.1", "port": 104}
    folder = tmp_path_factory.mktemp("listener")
    config = write_config(folder, nowhere, listener={"allowed_senders": senders, "timeout_seconds": 1.5})
    with closing(Node.open(load_settings(config))) as node:
        running = Listener(node)
        yield SimpleNamespace(port=node.settings.listener.port, spool=node.spool)
        running.stop()


@pytest.fixture
def sender(listener):
    with closing(socket.create_connection(("127.0.0.1", listener.port), timeout=60)) as connection:
        yield connection


def logged(caplog, words):
    return wait_for(lambda: words in caplog.text, lambda: f"{words!r} in:\n{caplog.text}", timeout=20)


@pytest.mark.parametrize(
    "fields",
    [{"calling": b"CR1", "called": b"BONEAGE"}, {"calling": b" CR1\0\xffjunk", "called": b""}]
    + [{"name": name} for name in VERSION_NAMES],
)
def test_sender_with_a_padded_title_or_an_odd_version_name_is_served(sender, fields):
    sender.sendall(request(**fields))
    assert next_pdu(sender)[0] == 2
    sender.sendall(RELEASE)
    assert next_pdu(sender)[0] == 6


@pytest.mark.parametrize("name", VERSION_NAMES)
def test_pacs_with_padded_titles_and_an_odd_version_name_is_served(pacs, name):
    def relay(node):
        with socket.create_connection(("127.0.0.1", pacs.port)) as real:
            real.sendall(next_pdu(node))
            next_pdu(real)
            node.sendall(acceptance(called=b"PACS", calling=b"", name=name))
            while ours := next_pdu(node):
                real.sendall(ours)
                if ours[0] != 4 or ours[11] == 2:  # a release, or a data set's last fragment
                    node.sendall(next_pdu(real))

    with TcpPeer(relay) as sloppy:
        deliver(pacs, Form.SR, (document := render(result(), Form.SR)).data, port=sloppy.port)
    assert list(pacs.files) == [document.sop_instance_uid]


@pytest.mark.parametrize(
    ("first", "then", "cause"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", None, "127.0.0.1 failed: it is not DICOM"),
        (b"\x16\x03\x01\x02\x00\x01", None, "it speaks TLS"),
        (b"\x01\0\xff\xff\xff\xff", None, "it announced a PDU of 4294967295 bytes"),
        (request()[:100], None, "timed out after 100 bytes"),
        (pdu(1, request()[6:-3]), None, "item 0x50 of its association PDU is cut short"),
        (request(calling=b"R\xf6ntgen"), None, r"its calling AE title 'R\xf6ntgen'"),
        (request(calling=b"CR2"), None, "'CR2' at 127.0.0.1: the AE title is not in listener.allowed_senders"),
        (request(protocol=2), None, "its protocol version is not 1"),
        (request(uid.MPEG2MPML), None, "only in 'MPEG2 Main Profile / Main Level', which cannot be decoded"),
        (request(sop_class="1.2.840.10008.5.1.4.31"), None, "'Modality Worklist Information Model - FIND' but"),
        (RELEASE, None, "it sent a PDU out of turn"),
        (request(), ABORT, "CR1 at 127.0.0.1 failed: it aborted the association"),
        (request(), (store_command() + pdu(4, b"\0\0\0\2\1\2")).replace(b"\1\3", b"\7\3", 1), "does not allow"),
        (request(), b"", "it was silent for 1.5 s"),
        (request(), pdu(4, b"\0\0\0\x06\x01\x03Test"), "its message cannot be understood"),
        (request(), store_command() + fragment(b"Test^Child") + b"Test^Child", "not DICOM in the middle of an object"),
    ],
    ids=range(16),
)
def test_failed_association_is_logged_with_its_cause(sender, caplog, first, then, cause):
    sender.sendall(first)
    if then is not None:
        next_pdu(sender)
        sender.sendall(then)
    assert logged(caplog, cause)
    assert "Test" not in caplog.text


def test_association_that_ends_well_is_not_logged(listener, caplog):
    assert run("echoscu", "-aet", "TIDY", "127.0.0.1", listener.port).returncode == 0
    associate("TIDY", Destination(ae_title="A", host="127.0.0.1", port=listener.port), [build_context(CR)]).release()
    with socket.create_connection(("127.0.0.1", listener.port)) as later:
        later.sendall(b"nonsense")
        logged(caplog, "not DICOM")
    assert "TIDY" not in caplog.text


@pytest.mark.parametrize(
    ("start", "drop"),
    [
        (request()[:10], b"\0"),
        (store_command(), fragment(b"ab")),
        (store_command() + fragment(bytes(9999))[:12], b"\0"),
    ],
    ids=["request", "fragments", "bytes"],
)
def test_dripping_sender_is_cut_off_and_leaves_no_file(listener, sender, caplog, start, drop):
    if start[0] == 4:
        sender.sendall(request())
        next_pdu(sender)
    sender.sendall(start)

    def drip():
        with suppress(OSError):
            sender.sendall(drop)
        return "timed out after" in caplog.text

    wait_for(drip, timeout=15)
    wait_for(lambda: not list(listener.spool.incoming.iterdir()))


@pytest.mark.filterwarnings("ignore")
def test_sender_that_is_slow_but_steady_may_take_longer_than_the_timeout_over_one_pdu(sender):
    sender.sendall(request())
    next_pdu(sender)
    sender.sendall(store_command() + fragment(bytes(8 << 20))[:12])
    sent, until = 0, time.monotonic() + 2

    def trickle():
        nonlocal sent
        sent += sender.send(bytes(20_000))
        return time.monotonic() > until

    wait_for(trickle)
    sender.sendall(bytes((8 << 20) - sent) + pdu(4, b"\0\0\0\2\1\2"))
    assert next_pdu(sender)[0] == 4


def test_move_originator_padded_with_nuls_is_served(sender):
    sender.sendall(request())
    next_pdu(sender)
    sender.sendall(store_command("PACS1234").replace(b"PACS1234", b"PACS\0\0\0\0") + pdu(4, b"\0\0\0\4\1\2ab"))
    assert next_pdu(sender)[0] == 4


def test_large_object_on_a_slow_link_may_take_longer_than_the_timeout(monkeypatch):
    clock, buffer = SimpleNamespace(now=0), memoryview(bytearray(20_000))
    monkeypatch.setattr("boneage.node.dicom.connection.time", SimpleNamespace(monotonic=lambda: clock.now))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        connection = Connection(ours, timeout_seconds=60)
        for clock.now in range(600):
            theirs.sendall(buffer)
            assert connection.receive_into(buffer) == len(buffer)
        clock.now = 900
        with pytest.raises(TimeoutError, match="12000000 bytes in 900 s"):
            connection.receive_into(buffer)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda peer, node: node.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n"), "it is not DICOM"),
        (lambda peer, node: node.sendall(ABORT), "it aborted the association"),
        (lambda peer, node: node.shutdown(socket.SHUT_RDWR), "it closed the connection"),
        (lambda peer, node: node.sendall(pdu(3, b"\0\2\3\1")), r"Temporary congestion\.$"),
        (lambda peer, node: None, "it was silent for 1 s"),
        (lambda peer, node: peer.drip(node, b"\2\0\0\0\xff\xff"), "timed out after"),
    ],
)
def test_pacs_that_does_not_accept_is_told_of_with_the_cause(answer, cause):
    with TcpPeer(lambda node: (next_pdu(node), answer(peer, node), peer.stopped.wait())) as peer:
        timeout = 1 if "silent" in cause or "timed" in cause else 30
        with pytest.raises(UnreachableError, match=cause):
            check({"ae_title": "PACS", "host": "127.0.0.1", "port": peer.port, "timeout_seconds": timeout})


@pytest.mark.parametrize("how", ["stops reading", "drips its answer"])
def test_pacs_that_hangs_on_an_object_is_given_up_on(how):
    def serve(node):
        next_pdu(node)
        node.sendall(acceptance())
        peer.stopped.wait() if how == "stops reading" else (next_pdu(node), peer.drip(node, b"\4\0\0\0\xff\xff"))

    content = render(result(), Form.SR).data
    if how == "stops reading":  # more than the kernel's buffers hold
        content += struct.pack("<HH2s2xI", 0x7FE0, 0x0010, b"OB", 16 << 20) + bytes(16 << 20)
    with TcpPeer(serve) as peer, pytest.raises(DeliveryError, match=r"no answer to the C-STORE: timed out") as caught:
        deliver({"ae_title": "PACS", "host": "127.0.0.1", "port": peer.port}, Form.SR, content, timeout_seconds=1)
    assert caught.value.may_have_arrived
