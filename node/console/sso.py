"""Single sign-on by OpenID Connect: the authorization code flow, with PKCE.

A login's state, nonce and code verifier all derive from one secret in the browser's cookie, so any of several
consoles can finish what another began.
"""

import hmac
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from joserfc.errors import JoseError

from boneage.node.console import logins, users
from boneage.node.console.errors import ConsoleError
from boneage.node.dicom.tls import client_context
from boneage.node.ledger import Session, accounts, audit
from boneage.node.ledger.accounts import Role, UserRow, digest
from boneage.node.ledger.database import lock
from boneage.node.runtime.node import Node
from boneage.node.settings import ClientTls
from boneage.node.settings.console import SingleSignOn

log = logging.getLogger(__name__)

Claims = Mapping[str, Any]

_TIMEOUT_SECONDS = 10
_DETAIL = "by single sign-on"


class Provider:
    """It is first called at a login, so the console starts while the provider is down."""

    def __init__(self, settings: SingleSignOn) -> None:
        from authlib.integrations.starlette_client import OAuth  # Memory that a site without it need not spend.

        self._settings = settings
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret and settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(("openid", *settings.scopes))),
                "code_challenge_method": "S256",
                "verify": client_context(ClientTls(ca=settings.ca)),
                "timeout": _TIMEOUT_SECONDS,
                "trust_env": False,
            },
        )

    async def login_url(self, secret: str, callback_url: str, ask_again: bool) -> str:
        """With `ask_again`, the provider asks who is there even if it remembers somebody."""
        with _explaining_failures():
            made = await self._client.create_authorization_url(
                callback_url,
                **{name: digest(f"{name} {secret}") for name in ("state", "nonce", "code_verifier")},
                **({"prompt": "login"} if ask_again else {}),
            )
        return str(made["url"])

    async def claims(self, secret: str, callback_url: str, answer: Mapping[str, str]) -> Claims:
        """What the provider vouches for, given the query with which it sent the browser back."""
        if not secret or not hmac.compare_digest(digest(answer.get("state", "")), digest(digest(f"state {secret}"))):
            raise ConsoleError("That login is out of date, or was not begun in this browser. Log in again.")
        with _explaining_failures():
            if "code" not in answer:
                raise ValueError(f"it answered {answer.get('error', 'with no code')[:100]!r}")
            token = await self._client.fetch_access_token(
                callback_url, code=answer["code"], code_verifier=digest(f"code_verifier {secret}")
            )
            issuer = {"iss": {"essential": True, "values": [self._settings.issuer]}}
            claims = await self._client.parse_id_token(token, digest(f"nonce {secret}"), issuer)
            if claims is None:
                raise ValueError("it gave no ID token")
            # Some providers keep the ID token bare. Authlib checks that both speak of one subject.
            bare = not _groups(self._settings, claims) or not _full_name(claims)
            if bare and "userinfo_endpoint" in self._client.server_metadata:
                return {**await self._client.userinfo(token={**token, "userinfo": claims}), **claims}
        return dict(claims)


def log_in(node: Node, claims: Claims, address: str) -> str:
    """A new session's secret. The user's role and full name follow the provider's at each login."""
    assert node.settings.console.sso
    role, subject = _role(node.settings.console.sso, claims), f"{claims['iss']} {claims['sub']}"
    with node.ledger.writing() as session:
        lock(session, "users")
        user = accounts.user_of_subject(session, subject)
        if role and not (user and user.disabled):
            user = user or _add_user(session, subject, claims, role, address)
            if user.role != role:
                audit.record(session, user.name, "changed role", detail=f"{user.role} to {role}", address=address)
            user.role, user.full_name = role, _full_name(claims)
            return logins.open_session(session, user.name, address, _DETAIL)
        why = "is disabled in this console" if role else "is in no group that may use this console"
        detail = f"{_DETAIL}: {_login_name(claims)} {why}"
        audit.record(
            session, user.name if user else logins.UNKNOWN_NAME, "failed to log in", detail=detail, address=address
        )
        if user:
            accounts.revoke_all(session, user.name)
    raise ConsoleError(f"Your account {why}. Ask its administrator.")


def _add_user(session: Session, subject: str, claims: Claims, role: Role, address: str) -> UserRow:
    """Under a name that nobody has: only the subject ever leads to an existing account."""
    wanted = _login_name(claims)
    for number in count(1):
        user = UserRow(name=wanted if number == 1 else f"{wanted}-{number}", role=role, subject=subject)
        if accounts.add_user(session, user):
            break
    audit.record(session, user.name, "added user", detail=f"{user.name}, {role}, {_DETAIL}", address=address)
    return user


def _login_name(claims: Claims) -> str:
    # AD FS gives DOMAIN\name.
    offered = (str(claims.get(key, "")).rpartition("\\")[2] for key in ("preferred_username", "upn", "email", "sub"))
    return next(filter(users.is_valid_name, (users.spelt(name)[: users.LONGEST_NAME - 8] for name in offered)), "user")


def _full_name(claims: Claims) -> str:
    family, given = claims.get("family_name"), claims.get("given_name")
    with suppress(ConsoleError):
        return users.checked_full_name(f"{family}, {given}" if family and given else str(claims.get("name") or ""))
    return ""


def _role(settings: SingleSignOn, claims: Claims) -> Role | None:
    groups = _groups(settings, claims)
    if groups.intersection(settings.administrator_groups):
        return Role.ADMINISTRATOR
    return Role.READER if groups.intersection(settings.reader_groups) else None


def _groups(settings: SingleSignOn, claims: Claims) -> set[str]:
    found: Any = claims
    for key in [settings.groups_claim] if settings.groups_claim in claims else settings.groups_claim.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return {group for group in (found if isinstance(found, list) else [found]) if group and isinstance(group, str)}


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        log.error("The single sign-on provider does not answer: %r", error)
        raise ConsoleError("The single sign-on provider does not answer. Local users can still log in.") from None
    except (AuthlibBaseError, JoseError, ValueError, RuntimeError) as error:
        log.error("A single sign-on was refused: %s", error)
        raise ConsoleError("Single sign-on has failed. The node's log says why.") from None
