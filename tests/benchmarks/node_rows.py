"""What is timed through the node's own port."""

import json
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from pydicom import dcmread, uid
from pydicom.pixels import get_decoder
from sqlalchemy import select

from boneage.node.ledger.tables import BACKFILL, ImageRow
from boneage.node.runtime import monitoring
from tests.benchmarks import floors
from tests.benchmarks.inputs import HUGE, LARGE, SMALL, made_distinct
from tests.benchmarks.rig import Peer, send
from tests.benchmarks.table import compare, figure, row
from tests.support.bench import admit
from tests.support.images import radiograph, save
from tests.support.namespace import Namespaced
from tests.support.tools import free_port, is_listening, tool

USUAL = "The usual way"
_SENDERS = 4
_ROUND = 8
_REST_SECONDS = 0.1
_IDLE_SECONDS = 18  # long enough for the node to close its association with the PACS


def _latencies_ms(rig, peer, count, size=LARGE):
    files, times = rig.inputs.files(size), []
    for number in range(count):
        file = made_distinct(files[number % len(files)])
        time.sleep(_REST_SECONDS)
        started = send(peer.port, [file])
        times.append(1000 * (rig.pacs.collect(1)[0] - started))
    return times


def latency(rig, notes):
    rounds, times, cpu_ms = rig.scaled(10, least=2), defaultdict(list), 0
    with ExitStack() as stack:
        starts = {
            "usual": rig.usual(),
            "paper": rig.usual("serve-paper"),
            "embedded": rig.product(),
            "servers": rig.product(servers=True),
        }
        peers = {name: stack.enter_context(start) for name, start in starts.items()}
        # In turns, so that a machine whose speed drifts favours nobody.
        for _ in range(rounds):
            for name, peer in peers.items():
                before = peer.cpu_seconds()
                times[name] += _latencies_ms(rig, peer, _ROUND)
                cpu_ms += 1000 * (peer.cpu_seconds() - before) * (name == "embedded")
        notes["stages"] = floors.stages(rig, _stage_medians_ms(peers["embedded"].node, rounds * _ROUND))
        notes["CPU time for a lone image, with its picture"] = f"{figure(cpu_ms / (rounds * _ROUND))} ms"
        del peers["paper"]
        for _ in range(rounds // 2):
            for name, peer in peers.items():
                times[name, SMALL] += _latencies_ms(rig, peer, _ROUND, SMALL)
        del peers["servers"]
        for _ in range(rounds // 2):
            time.sleep(_IDLE_SECONDS)
            for name, peer in peers.items():
                times[name, "idle"] += _latencies_ms(rig, peer, 1)
        times["usual", HUGE] = _latencies_ms(rig, peers["usual"], rounds // 2, HUGE)
        with peers["embedded"].watching_memory() as megabytes:
            times["embedded", HUGE] = _latencies_ms(rig, peers["embedded"], rounds // 2, HUGE)
        notes["Peak memory with 100 MB images"] = f"{figure(max(megabytes))} MB"
    for work, ours, against, theirs, goal in (
        ("First byte to SR stored, 10 MB", "embedded", USUAL, "usual", 5),
        ("The same", "embedded", "The paper's set-up", "paper", 10),
        ("The same, on PostgreSQL and Redis", "servers", USUAL, "usual", 5),
        ("The same, 1 MB", ("embedded", SMALL), USUAL, ("usual", SMALL), None),
        ("The same, 1 MB, on PostgreSQL and Redis", ("servers", SMALL), USUAL, ("usual", SMALL), None),
        ("The same, 100 MB", ("embedded", HUGE), USUAL, ("usual", HUGE), None),
        (f"The same, 10 MB, after {_IDLE_SECONDS} s idle", ("embedded", "idle"), USUAL, ("usual", "idle"), None),
    ):
        for name, rank in (("median", 50), ("95th percentile", 95))[: 2 if goal else 1]:
            compare(
                f"{work}: {name}",
                np.percentile(times[ours], rank),
                against,
                np.percentile(times[theirs], rank),
                "ms",
                goal,
            )


def _stage_medians_ms(node, count):
    node.settle()
    with node.handle.ledger.reading() as session:
        timings = session.scalars(select(ImageRow.timings).order_by(ImageRow.id.desc()).limit(count)).all()
    return {stage: 1000 * np.median([each[stage] for each in timings if stage in each]) for stage in timings[-1]}


def burst_rate(rig, peer, files, count):
    """Images a second, and the peer's CPU time for each."""
    before = peer.cpu_seconds()
    started = send(peer.port, files, count, _SENDERS)
    return count / (max(rig.pacs.collect(count)) - started), 1000 * (peer.cpu_seconds() - before) / count


def burst(rig, notes):
    # The usual way answers a sender only when the image is done, so it has no queue, and its rate is steady at once.
    count, usual_count = rig.scaled(500, least=8), rig.scaled(64, least=8)
    cases = [("uncompressed", None, 5), ("JPEG-LS", "jpeg-ls", 5), ("JPEG 2000", "jpeg-2000", 5)]
    if get_decoder(uid.JPEGLosslessSV1).is_available:
        cases.insert(1, ("JPEG Lossless", "jpeg-lossless", 5))
    else:
        row("Burst, JPEG Lossless", "not run: the usual way needs pylibjpeg and pylibjpeg-libjpeg", "", "", "", "")
    for name, encoding, goal, servers in [*((*case, False) for case in cases), ("uncompressed", None, 4, True)]:
        files = rig.inputs.files(LARGE, encoding)
        with rig.usual() as peer:
            usual_rate, usual_cpu_ms = burst_rate(rig, peer, files, usual_count)
        with rig.product(servers) as peer, peer.watching_memory() as megabytes:
            rate, cpu_ms = burst_rate(rig, peer, files, count)
        where = ", on PostgreSQL and Redis" * servers
        compare(f"Burst of {count} from {_SENDERS} senders, {name}{where}", rate, USUAL, usual_rate, "images/s", goal)
        if not servers:
            usual_cpu = f"the usual way takes {figure(usual_cpu_ms)} ms"
            notes[f"CPU time for each image of the burst, {name}"] = f"{figure(cpu_ms)} ms; {usual_cpu}"
            notes[f"Peak memory in the burst, {name}"] = f"{figure(max(megabytes))} MB"


def intake(rig, notes):
    files, count = rig.inputs.files(), rig.scaled(120, least=8)

    def rate(port, senders, within=()):
        send(port, files, 2, within=within)
        started = send(port, files, count, senders, within)
        return count / (time.perf_counter() - started)

    with rig.configured() as node:
        node.start("listener")
        node.wait(lambda: is_listening(node.port))
        ours = {senders: rate(node.port, senders) for senders in (1, _SENDERS)}
    with tempfile.TemporaryDirectory(dir=rig.work) as folder:
        port, config = free_port(), Path(folder, "orthanc.json")
        settings = {"StorageDirectory": folder, "IndexDirectory": folder, "DicomPort": port, "HttpServerEnabled": False}
        config.write_text(json.dumps(settings | {"SyncStorageArea": True}))
        # Orthanc cannot be bound to loopback. The sender joins its namespace, so that no relay slows it.
        orthanc = Namespaced(["env", "TCP_NODELAY=1", tool("Orthanc"), config], [port])
        try:
            inside = [
                tool("nsenter"),
                "--target",
                str(orthanc.process.pid),
                "--user",
                "--net",
                "--preserve-credentials",
            ]
            for senders, our_rate in ours.items():
                work = f"Intake alone, durable, {senders} sender{'s' * (senders > 1)}"
                compare(work, our_rate, "Orthanc", rate(port, senders, inside), "images/s", 2)
        finally:
            orthanc.stop()
    for writers in ours:
        floor = floors.stored_per_second(rig, count, writers)
        notes[f"Writing and fsyncing alone, {writers} at a time"] = f"{figure(floor)} images/s"


def backfill(rig, notes):
    count, waiting = rig.scaled(20), rig.scaled(5000)
    with rig.product() as peer:
        idle_ms = np.median(_latencies_ms(rig, peer, count))
    with rig.configured() as node:
        # Only the front of the queue is reached, so what lies behind it may be small.
        large, images, path = 20 * count + 60, [dcmread(file) for file in rig.inputs.files()], node.folder / "old.dcm"
        for number in range(max(waiting, large)):
            image = images[number % len(images)] if number < large else radiograph()
            image.StudyInstanceUID, image.SOPInstanceUID, image.PatientID = (
                uid.generate_uid(),
                uid.generate_uid(),
                f"O{number}",
            )
            admit(node.handle, made_distinct(save(image, path)), "ARCHIVE", priority=BACKFILL, send_reports=False)
        peer = rig.started(node)
        with peer.watching_memory() as megabytes:
            busy_ms = np.median(_latencies_ms(rig, peer, count))
        assert monitoring.status(node.handle).waiting_jobs > max(waiting, large) - large, "The large images ran out"
    slower = busy_ms / idle_ms
    cells = (f"{figure(busy_ms)} ms", "An idle node", f"{figure(idle_ms)} ms", f"{slower:.1f}x slower")
    row(
        f"A live image while {waiting:,} of a backfill wait",
        *cells,
        f"at most 2x, {'met' if slower <= 2 else 'missed'}",
    )
    notes[f"Peak memory with {waiting:,} waiting"] = f"{figure(max(megabytes))} MB"


def idle(rig, notes):
    seconds = rig.scaled(15, least=2)
    with rig.configured() as node:
        node.serve()
        node.wait(lambda: is_listening(node.settings.console.port))
        time.sleep(2)
        peer = Peer(node.port, psutil.Process(node.supervisor.pid))
        before = peer.cpu_seconds()
        with peer.watching_memory() as megabytes:
            time.sleep(seconds)
        notes["An idle node"] = f"{(peer.cpu_seconds() - before) / seconds:.1%} of a core, {figure(max(megabytes))} MB"
