"""`boneage withdraw`"""

from typing import Annotated

import typer

from boneage.node.cli._options import Config, administer
from boneage.node.cli.show import Key
from boneage.node.errors import NodeError


def withdraw(
    key: Key,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is printed in the withdrawal.")],
    config: Config = None,
) -> None:
    """Withdraw a study's report. Every destination that got it gets a replacement with no figures."""
    from boneage.node.cli._studies import describe, one_study
    from boneage.node.clinic.amendment import AmendmentError
    from boneage.node.work import review

    actor = administer(config)
    with actor.node.ledger.reading() as session:
        study = one_study(session, key)
    try:
        review.withdraw(actor, study.id, None, reason)
    except AmendmentError as error:
        raise NodeError(str(error)) from None
    print(f"{describe(study)}\nIts report is withdrawn.")
