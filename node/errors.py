"""Faults that an administrator can put right."""


class NodeError(Exception):
    """The message names the cause and its remedy, and quotes no patient data. Commands print it and exit."""

    exit_status = 2


class TemporaryError(NodeError):
    """It may pass by itself, so a process that ends with it is started again, and the others keep running."""

    exit_status = 75  # EX_TEMPFAIL
