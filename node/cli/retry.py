"""`boneage retry`"""

from typing import Annotated

import typer

from boneage.node.cli._options import Config, administer
from boneage.node.errors import NodeError


def retry(
    key: Annotated[str | None, typer.Argument(help="As for `show`. By default, every failed delivery.")] = None,
    config: Config = None,
    to: Annotated[str | None, typer.Option(metavar="DESTINATION", help="Only deliveries to this one.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Send the study's delivered objects once more.")] = False,
    give_up: Annotated[
        bool, typer.Option("--give-up", help="Stop waiting for deliveries, and for lost files.")
    ] = False,
    revive: Annotated[bool, typer.Option("--revive", help="Take up deliveries that were given up.")] = False,
) -> None:
    """Try failed deliveries now. Given a study, also look again at its ignored images, under today's triage."""
    from boneage.node.cli._studies import describe, one_patients_studies
    from boneage.node.ledger import deliveries, jobs, studies
    from boneage.node.ledger.search import find_images
    from boneage.node.ledger.tables import JobState

    if again + give_up + revive > 1:
        raise NodeError("Give only one of --again, --give-up and --revive.")
    if key is None and (again or ((give_up or revive) and to is None)):
        raise NodeError("--again needs a study, and --give-up and --revive need a study or --to.")
    actor = administer(config)
    node = actor.node
    with node.ledger.writing() as session:
        studies.lock_studies(session)  # before any delivery's row, in the order that workers take them
        known = {*node.destination_addresses, *deliveries.destinations_owed(session)}
        if to is not None and to not in known:
            raise NodeError(f"No destination is called {to}. There is: {', '.join(sorted(known))}.")
        found = [] if key is None else one_patients_studies(session, key)
        images = [] if key is None else find_images(session, key)
        lines = []
        study_ids: list[int | None] = [study.id for study in found] or [None]
        touched = [study.id for study in found] or deliveries.studies_owed(session, to, given_up=revive)
        if give_up:
            lines.append(f"Deliveries cancelled: {sum(deliveries.give_up(session, each, to) for each in study_ids)}")
            for image in images:
                if image.state is JobState.OPEN and image.spool_name and not node.spool.path(image.spool_name).exists():
                    jobs.stop_waiting_for_file(image)
                    lines.append(f"Image #{image.id} is missing from the spool, and is no longer waited for.")
        else:
            due = sum(deliveries.retry(session, each, to) for each in study_ids)
            due += sum(deliveries.repeat(session, study.id, to) for study in found if again)
            due += sum(deliveries.revive(session, each, to) for each in study_ids if revive)
            lines.append(f"Deliveries due now: {due}")
            if queued := sum(jobs.reconsider(session, image) for image in images if to is None):
                lines.append(f"Images queued again: {queued}")
        action = "gave up delivery" if give_up else "revived delivery" if revive else "retried delivery"
        actor.did(session, action, detail=f"{lines[0]}, to {to or 'every destination'}", listed=touched)
    node.notifier.wake_senders()
    node.notifier.wake_workers()
    print("\n".join([*lines, *map(describe, found)]))
