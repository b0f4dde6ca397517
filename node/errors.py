"""Faults that an administrator can put right."""


class NodeError(Exception):
    """The message names the cause and its remedy, and quotes no patient data. Commands print it and exit."""

    exit_status = 2
