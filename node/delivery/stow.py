"""STOW-RS (PS3.18 10.5), one object to a request."""

import secrets
from pathlib import Path
from typing import Any

import httpx

from boneage.node.clinic.forms import Form
from boneage.node.delivery.transport import DeliveryError, UnreachableError
from boneage.node.dicom.tls import client_context
from boneage.node.settings import ClientTls, Destination

_STORED, _FAILED, _FAILURE_REASON = "00081199", "00081198", "00081197"


class StowTransport:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._studies = f"{str(destination.url).rstrip('/')}/studies"
        self._tls = client_context(destination.tls or ClientTls())
        self._client: httpx.Client | None = None

    def open(self, form: Form) -> None:
        """HTTP connects with its first request."""

    def send(self, content: bytes | Path) -> None:
        content = content.read_bytes() if isinstance(content, Path) else content
        boundary = secrets.token_hex(16)
        body = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode() + content
        answer = self._request(
            "POST",
            content=body + f"\r\n--{boundary}--\r\n".encode(),
            headers={"Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}'},
        )
        receipt = _receipt(answer)
        failures = receipt.get(_FAILED, {}).get("Value")
        # 202 is a warning or a partial failure, and a proxy's login page is a 200 too: the receipt decides.
        stored = receipt.get(_STORED, {}).get("Value") or (answer.status_code == 200 and _is_bare(answer))
        if answer.status_code not in (200, 202) or failures or not stored:
            reasons = [reason for item in failures or () for reason in item.get(_FAILURE_REASON, {}).get("Value", ())]
            detail = "".join(f", reason 0x{reason:04X}" for reason in reasons if isinstance(reason, int))
            raise DeliveryError(f"It did not confirm the object (HTTP {answer.status_code}{detail}).")

    def probe(self) -> dict[Form, bool]:
        self._request("GET", params={"StudyInstanceUID": "2.25.0", "limit": 1})
        return dict.fromkeys(self._destination.forms, True)

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _request(self, method: str, **request: Any) -> httpx.Response:
        self._client = self._client or self._connect()
        try:
            answer = self._client.request(method, self._studies, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(f"Cannot connect to {self._studies}: {error}. Check its url and TLS.") from None
        except httpx.HTTPError as error:
            kind = DeliveryError if method == "POST" else UnreachableError
            raise kind(f"It gave no answer ({type(error).__name__}).") from None
        if answer.status_code in (401, 403):
            raise UnreachableError(f"It answered HTTP {answer.status_code}. Check its username, password or token.")
        if answer.status_code in (404, 502, 503) or answer.is_redirect:
            raise UnreachableError(f"{self._studies} answered HTTP {answer.status_code}. Check its url.")
        return answer

    def _connect(self) -> httpx.Client:
        destination = self._destination
        headers = {"Accept": "application/dicom+json"}
        if destination.token:
            headers["Authorization"] = f"Bearer {destination.token.get_secret_value()}"
        password = destination.password.get_secret_value() if destination.password else ""
        return httpx.Client(
            headers=headers,
            auth=(destination.username, password) if destination.username else None,
            verify=self._tls,
            timeout=destination.timeout_seconds,
            trust_env=False,  # a proxy variable meant for other programs must not redirect patient data
        )


def _receipt(answer: httpx.Response) -> dict[str, Any]:
    try:
        receipt = answer.json()
    except ValueError:
        return {}
    return receipt if isinstance(receipt, dict) else {}


def _is_bare(answer: httpx.Response) -> bool:
    """Some archives answer with no receipt, or with one in DICOM XML whatever was asked for."""
    return not answer.content or "dicom+xml" in answer.headers.get("Content-Type", "")
