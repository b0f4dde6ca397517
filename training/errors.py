"""The error that a user can put right."""


class TrainingError(Exception):
    """Its message names the cause, and is shown without a traceback."""
