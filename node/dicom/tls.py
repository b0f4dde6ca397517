"""TLS contexts: version 1.2 or later (PS3.15 B.12), with the peer's certificate always verified."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from boneage.node.errors import NodeError
from boneage.node.settings import ClientTls, ListenerTls, Section


def listener_context(tls: ListenerTls) -> ssl.SSLContext:
    with _naming_files(tls):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls.ca)
        context.load_cert_chain(tls.certificate, tls.key, password="")
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_context(tls: ClientTls) -> ssl.SSLContext:
    with _naming_files(tls):
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key, password="")
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


@contextmanager
def _naming_files(tls: Section) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        files = ", ".join(f"{key} {value}" for key, value in tls if value and key != "server_name")
        raise NodeError(
            f"Cannot load the TLS files ({files}): {error.strerror or error}. "
            "They must be readable PEM files, and the key must match the certificate and have no password."
        ) from None
