"""The user on whose behalf something is done, in the console or on the command line."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from boneage.node.ledger import audit
from boneage.node.ledger.accounts import Role
from boneage.node.runtime.node import Node


@dataclass(frozen=True)
class Actor:
    node: Node
    name: str
    role: Role
    address: str = ""

    @property
    def administrator(self) -> bool:
        return self.role is Role.ADMINISTRATOR

    def did(self, session: Session, action: str, image_id: int | None = None, detail: str = "") -> None:
        audit.record(session, self.name, action, image_id, detail, self.address)

    def saw(self, action: str, image_id: int | None = None, detail: str = "") -> None:
        """Call it before answering: what cannot be recorded is not shown."""
        with self.node.ledger.reading() as session:
            if audit.just_recorded(session, self.name, action, image_id, detail, self.address):
                return
        with self.node.ledger.writing(durable=False) as session:
            self.did(session, action, image_id, detail)
