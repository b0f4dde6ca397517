"""`boneage retry`"""

from typing import Annotated

import typer

from boneage.node.cli._options import Config, open_node
from boneage.node.errors import NodeError


def retry(
    key: Annotated[str | None, typer.Argument(help="As for `show`. By default, every failed delivery.")] = None,
    config: Config = None,
    to: Annotated[str | None, typer.Option(metavar="DESTINATION", help="Only deliveries to this one.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Send the study's delivered objects once more.")] = False,
    give_up: Annotated[
        bool, typer.Option("--give-up", help="Stop waiting for deliveries, and for lost files.")
    ] = False,
) -> None:
    """Try failed deliveries now. Given a study, also look again at its ignored images, under today's triage."""
    from boneage.node.ledger import deliveries, jobs
    from boneage.node.ledger.search import find_images
    from boneage.node.ledger.tables import JobState
    from boneage.node.runtime import monitoring

    if (again and key is None) or (give_up and key is None and to is None) or (again and give_up):
        raise NodeError("--again needs a study, --give-up needs a study or --to, and they exclude each other.")
    node = open_node(config)
    if to is not None and to not in (names := monitoring.status(node).undelivered):
        raise NodeError(f"No destination is called {to}. There is: {', '.join(names)}.")
    with node.ledger.writing() as session:
        images = [] if key is None else find_images(session, key)
        if key is not None and not images:
            raise NodeError("No image has that accession number, patient ID or UID.")
        image_ids: list[int | None] = [image.id for image in images] or [None]
        if give_up:
            cancelled = sum(deliveries.give_up(session, image_id, to) for image_id in image_ids)
            print(f"Deliveries cancelled: {cancelled}")
            for image in images:
                if image.state is JobState.OPEN and image.spool_name and not node.spool.path(image.spool_name).exists():
                    image.spool_name = None  # a worker then refuses it, so that the study learns of the loss
                    print(f"Image #{image.id} is missing from the spool, and is no longer waited for.")
            return
        due = sum(deliveries.retry(session, image_id, to) for image_id in image_ids)
        due += sum(deliveries.repeat(session, image.id, to) for image in images if again)
        requeued = sum(jobs.reconsider(session, image) for image in images if to is None)
    node.notifier.wake_senders()
    node.notifier.wake_workers()
    print(f"Deliveries due now: {due}" + (f"\nImages queued again: {requeued}" if requeued else ""))
