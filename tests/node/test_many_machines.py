import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from boneage.node.delivery.transport import UnreachableError
from boneage.node.ledger.tables import ImageRow
from tests.support.images import expected_age, radiograph
from tests.support.node import RunningNode, send
from tests.support.pacs import bone_age
from tests.support.tools import free_port


def test_listeners_workers_and_senders_join_and_leave_under_load(pacs, postgres, redis, tmp_path):
    shared = {"ledger": {"url": postgres.new_database()}, "broker": {"url": redis.new_database()}}
    ports, health_port, enough, sent = [free_port(), free_port()], free_port(), threading.Event(), []

    def modality():
        for port in itertools.cycle(ports):
            if enough.wait(0.05):  # paces the load
                return
            with suppress(UnreachableError):
                if send(port, image := radiograph()) == [0]:
                    sent.append(image)

    def has_worked(process, phrase):
        node.wait(lambda: any(f"[{process.pid}]" in line and phrase in line for line in node.log.splitlines()))

    def leave(process):
        process.terminate()
        assert process.wait(90) == 0, node.log

    with RunningNode(tmp_path, pacs.destination | {"forms": ["sr"]}, **shared) as node, ThreadPoolExecutor() as pool:
        listeners = [node.start("listener", BONEAGE_LISTENER__PORT=str(port)) for port in ports]
        workers, senders = [node.start("worker"), node.start("worker")], [node.start("sender")]
        node.wait(lambda: len(node.ready(node.started)) == 5)
        load = [pool.submit(modality) for _ in range(2)]
        try:
            workers.append(node.start("worker", "--health-port", health_port))
            senders.append(node.start("sender"))
            for processes, phrase in ((listeners, "received"), (workers, "assessed"), (senders, "delivered")):
                for process in processes:
                    has_worked(process, phrase)
            for process in (listeners[0], workers[0], senders[0], workers[1]):
                leave(process)
            count = len(sent)
            node.wait(lambda: len(sent) > count + 5)
        finally:
            enough.set()
        assert [each.result() for each in load] == [None, None]
        node.settle()

        assert [[bone_age(report) for report in pacs.reports(image)] for image in sent] == [
            [expected_age(image)] for image in sent
        ]
        assert len(pacs.offers) == len(set(pacs.offers))  # those who left had finished what they held
        with node.handle.ledger.reading() as session:
            assert {row.attempt for row in session.query(ImageRow)} == {1}

        with httpx.Client(base_url=f"http://127.0.0.1:{health_port}", trust_env=False) as probes:
            assert probes.get("/health").json()["status"] == "ok"
            metrics = probes.get("/metrics").text
        assert f'boneage_images_total{{outcome="assessed",reason=""}} {len(pacs.offers)}.0' in metrics
        assert 'boneage_stage_seconds{quantile="0.95",stage="deliver"}' in metrics
        assert node.command("status").returncode == 0
