"""Root writes to a read-only folder all the same, unless it gives that right up."""

import os

from tests.support.tools import tool


def bound_by_permissions():
    """A prefix for a command."""
    return [tool("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
