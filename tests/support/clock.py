"""A step of the clock, as one ledger sees it."""

from sqlalchemy import Double, text, update

from boneage.node.ledger.schema import all_tables


def step_clock(node, seconds):
    """Moves every stored time the other way, in one transaction. Leases and due times know no other clock."""
    with node.ledger.writing(patient=True) as session:
        if not node.ledger.embedded:
            session.execute(text(f"LOCK TABLE {', '.join(table.name for table in all_tables())} IN EXCLUSIVE MODE"))
        for table in all_tables():
            for column in table.columns:
                if isinstance(column.type, Double) and column.name.rpartition("_")[2] == "at":
                    session.execute(update(table).where(column > 0).values({column: column - seconds}))
