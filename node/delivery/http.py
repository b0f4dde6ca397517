"""HTTP requests to one destination, each with a deadline for its whole answer."""

import asyncio
import base64
import json
import os
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import httpx
from pydantic import BaseModel, Field, ValidationError

from boneage.node.delivery.errors import DeliveryError, UnreachableError
from boneage.node.dicom.connection import SLOWEST_BYTES_PER_SECOND, cause_of
from boneage.node.dicom.tls import client_context
from boneage.node.settings import ClientTls, Destination

_LONGEST_ANSWER_BYTES = 8 << 20
_RENEW_EARLY_SECONDS = 30


@dataclass(frozen=True)
class Answer:
    status: int
    content_type: str
    body: bytes

    @property
    def is_refusal(self) -> bool:
        """The server says that it did nothing. After any other failure it may have."""
        return 300 <= self.status < 500 or self.status in (501, 503)

    @property
    def summary(self) -> str:
        return f"HTTP {self.status}" + (", a web page" if "html" in self.content_type else "")

    def json(self) -> Any:
        """None if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


class _Grant(BaseModel):
    """RFC 6749 5.1."""

    access_token: str = Field(pattern=r"^[!-~]+$")
    expires_in: float = 300


class HttpSession:
    """httpx's own timeouts start again with every byte, so requests run as tasks, which can be cancelled."""

    def __init__(self, destination: Destination, headers: dict[str, str]) -> None:
        self._destination = destination
        self.root = str(destination.url).rstrip("/")
        self._headers = headers
        self._tls = client_context(destination.tls or ClientTls())
        self._open: tuple[asyncio.Runner, httpx.AsyncClient] | None = None
        self._access_token, self._renew_at = "", 0.0

    def get(self, path: str, **query: str | int) -> Answer:
        return self._authorized("GET", path, {}, params=query)

    def post(self, path: str, content: bytes, content_type: str) -> Answer:
        return self._authorized("POST", path, {"Content-Type": content_type}, content=content)

    def close(self) -> None:
        opened, self._open = self._open, None
        if opened:
            with opened[0] as runner:
                runner.run(opened[1].aclose())

    def _authorized(self, method: str, path: str, headers: dict[str, str], **request: Any) -> Answer:
        url = f"{self.root}/{path}".rstrip("/")
        for may_be_revoked in (bool(self._access_token), False):
            answer = self._request(method, url, self._headers | headers | self._authorization(), **request)
            if answer.status != 401:
                break
            self._access_token = ""
            if not may_be_revoked:
                keys = (
                    "client_id, client_secret and scope"
                    if self._destination.token_url
                    else "username, password or token"
                )
                raise UnreachableError(f"It answered HTTP 401. Check its {keys}.")
        if 300 <= answer.status < 400:
            raise UnreachableError(f"{self.root} answered with a redirect (HTTP {answer.status}). Check its url.")
        if answer.status in (502, 503):
            arrived = method == "POST" and not answer.is_refusal
            raise UnreachableError(f"{self.root} is out of service (HTTP {answer.status}).", may_have_arrived=arrived)
        return answer

    def _authorization(self) -> dict[str, str]:
        destination = self._destination
        if destination.token_url:
            if not self._access_token or time.monotonic() > self._renew_at:
                self._log_in()
            return {"Authorization": f"Bearer {self._access_token}"}
        if destination.token:
            return {"Authorization": f"Bearer {destination.token.get_secret_value()}"}
        password = destination.password.get_secret_value() if destination.password else ""
        return _basic(destination.username, password) if destination.username else {}

    def _log_in(self) -> None:
        """RFC 6749 4.4, the client credentials grant."""
        destination = self._destination
        assert destination.client_id and destination.client_secret
        client = _basic(quote_plus(destination.client_id), quote_plus(destination.client_secret.get_secret_value()))
        form = {"grant_type": "client_credentials"} | ({"scope": destination.scope} if destination.scope else {})
        answer = self._request("POST", str(destination.token_url), {"Accept": "application/json"} | client, data=form)
        try:
            grant = _Grant.model_validate_json(answer.body)
        except ValidationError:
            remedy = "Check token_url, client_id, client_secret and scope."
            raise UnreachableError(f"{destination.token_url} gave no token ({answer.summary}). {remedy}") from None
        self._access_token = grant.access_token
        self._renew_at = time.monotonic() + grant.expires_in - min(_RENEW_EARLY_SECONDS, grant.expires_in / 2)

    def _request(self, method: str, url: str, headers: dict[str, str], **request: Any) -> Answer:
        seconds = self._destination.timeout_seconds
        # A proxy variable meant for other programs must not redirect patient data.
        self._open = self._open or (
            asyncio.Runner(),
            httpx.AsyncClient(verify=self._tls, timeout=seconds, trust_env=False),
        )
        runner, client = self._open
        where = httpx.URL(url).netloc.decode()  # a path or a query may name a patient
        carries_object = "content" in request
        prepared = client.build_request(method, url, headers=headers, **request)
        seconds += len(request.get("content", b"")) / SLOWEST_BYTES_PER_SECOND
        try:
            return runner.run(asyncio.wait_for(_exchange(client, prepared), seconds))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(f"Cannot connect to {where}: {_cause(error)}. Check its url and TLS.") from None
        except (httpx.HTTPError, OSError) as error:
            kind = DeliveryError if carries_object else UnreachableError
            raise kind(f"{where} gave no answer: {_cause(error)}.", may_have_arrived=carries_object) from None


async def _exchange(client: httpx.AsyncClient, request: httpx.Request) -> Answer:
    response, body = await client.send(request, stream=True), bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _LONGEST_ANSWER_BYTES:
                raise OSError(f"it sent over {_LONGEST_ANSWER_BYTES >> 20} MB")
    finally:
        await response.aclose()
    return Answer(response.status_code, response.headers.get("Content-Type", "").lower(), bytes(body))


def _basic(name: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"}


def _cause(error: BaseException) -> str:
    """The system's own error, from under httpx's. Theirs may quote what the server sent."""
    if isinstance(error, TimeoutError | httpx.TimeoutException):
        return "timed out"
    cause, inner = "it closed the connection, or does not speak HTTP", error
    while True:
        if isinstance(inner, OSError):  # asyncio words every failed connection alike
            cause = os.strerror(inner.errno) if isinstance(inner, ConnectionError) and inner.errno else cause_of(inner)
        deeper = inner.exceptions[0] if isinstance(inner, ExceptionGroup) else inner.__cause__ or inner.__context__
        if deeper is None or getattr(inner, "errno", None):
            return cause
        inner = deeper
