"""A site's say in which studies are assessed."""

from dataclasses import dataclass

MANUFACTURER = "boneage"
"""Stands in every object that the node writes, which is how it knows them when they are routed back."""


@dataclass(frozen=True)
class Policy:
    """With descriptions or codes given, a study must match at least one of them."""

    descriptions: tuple[str, ...] = ()
    """Phrases to find in the study, series, protocol or procedure description, whatever the case and punctuation."""
    procedure_codes: tuple[str, ...] = ()
    """Code values of the requested or the performed procedure."""
    max_age_years: int = 21
    """Older patients are ignored, unless the study asks for bone age."""


DEFAULT_POLICY = Policy()
