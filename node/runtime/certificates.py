"""When the node's TLS certificates expire."""

import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from boneage.node.settings import Settings

LISTENER = "listener.tls"
_WARNING_DAYS = 30


def expiries(settings: Settings, *sections: str) -> dict[str, float]:
    """Seconds since the epoch, by the setting that names each file. One that cannot be read fails where it is used."""
    found = {}
    for name, path in _files(settings):
        if name.startswith(sections):
            from cryptography import x509

            try:
                certificates = x509.load_pem_x509_certificates(path.read_bytes())
            except (OSError, ValueError):
                continue
            ends = [each.not_valid_after_utc.timestamp() for each in certificates]
            # A chain starts with its owner's certificate. A list of authorities may keep an old one beside its heir.
            found[name] = max(ends) if name.endswith(".ca") else ends[0]
    return found


def expired(ends: Mapping[str, float]) -> dict[str, str]:
    """A sentence on each, by its setting."""
    return {name: _sentence(name, "expired", end) for name, end in ends.items() if end <= time.time()}


def expiring(ends: Mapping[str, float]) -> list[str]:
    soon = {name: end for name, end in ends.items() if 0 < end - time.time() < _WARNING_DAYS * 86400}
    return [_sentence(name, "expires", end) for name, end in soon.items()]


def _sentence(name: str, verb: str, end: float) -> str:
    return f"{name} {verb} on {datetime.fromtimestamp(end).astimezone():%Y-%m-%d}. Renew it, and restart the node."


def _files(settings: Settings) -> Iterator[tuple[str, Path]]:
    sections = {LISTENER: settings.listener.tls, "console.tls": settings.console.tls}
    for section, tls in (sections | {f"destinations.{d.name}.tls": d.tls for d in settings.destinations}).items():
        for key in ("certificate", "ca"):
            if path := getattr(tls, key, None):
                yield f"{section}.{key}", path
