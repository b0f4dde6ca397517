"""`boneage confirm`"""

from boneage.node.cli._options import Config, administer
from boneage.node.cli.show import Key
from boneage.node.errors import NodeError


def confirm(key: Key, config: Config = None) -> None:
    """Say that an image which two patients' studies hold is this study's. The other's report is withdrawn."""
    from boneage.node.cli._studies import describe, one_study
    from boneage.node.clinic.amendment import AmendmentError
    from boneage.node.work import review

    actor = administer(config)
    with actor.node.ledger.reading() as session:
        study = one_study(session, key)
    try:
        others = review.confirm_owner(actor, study.id)
    except AmendmentError as error:
        raise NodeError(str(error)) from None
    print(f"{describe(study)}\nThe image is its own, and is withdrawn from: {', '.join(f'#{n}' for n in others)}")
