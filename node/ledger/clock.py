"""The database's clock, so that machines whose own clocks differ still agree on a lease."""

from typing import Any

from sqlalchemy import Double
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

TOLERANCE_SECONDS = 5
"""A stored time that lies further ahead than this shows that the clock has stepped back."""


class now(FunctionElement[float]):
    """Seconds since the epoch."""

    type = Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"
