"""Where the node listens, who may call it, and where it sends."""

import ipaddress
from typing import Annotated, Self

from pydantic import Field, HttpUrl, IPvAnyNetwork, SecretStr, field_validator, model_validator

from boneage.node.clinic.forms import DEFAULT_FORMS, Form
from boneage.node.settings.values import AeTitle, AnyCase, Port, Section, SitePath


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class ServerTls(Section):
    certificate: SitePath = Field(description="PEM file with this server's certificate and its chain.")
    key: SitePath = Field(description="PEM file with the certificate's private key.")


class ListenerTls(ServerTls):
    ca: SitePath = Field(description="PEM file with the authorities that sign the senders' client certificates.")


class ClientTls(Section):
    ca: SitePath | None = Field(
        default=None, description="PEM file with the authority that signs the peer's certificate."
    )
    certificate: SitePath | None = Field(default=None, description="PEM file with our client certificate.")
    key: SitePath | None = Field(default=None, description="PEM file with the client certificate's private key.")
    server_name: str | None = Field(
        default=None, description="The name in a DICOM peer's certificate, if it is not `host`."
    )

    @model_validator(mode="after")
    def _no_key_alone(self) -> Self:
        if self.key and not self.certificate:
            raise ValueError("key is set, so certificate must be too")
        return self


class AllowedSender(Section):
    ae_title: AeTitle = Field(description="The sender's calling AE title.")
    addresses: tuple[IPvAnyNetwork, ...] = Field(
        min_length=1, examples=[["10.1.2.0/24"]], description="Addresses or ranges that it may call from."
    )


class ListenerSettings(Section):
    ae_title: AeTitle = Field(default="BONEAGE", description="This node's AE title, for receiving and for sending.")
    host: str = Field(
        default="127.0.0.1", description="Address to listen on. Any but loopback needs `allowed_senders`."
    )
    port: Port = Field(default=11112, description="Port to listen on.")
    allowed_senders: tuple[AllowedSender, ...] = Field(
        default=(), description="Once any are named, only these may connect."
    )
    tls: ListenerTls | None = Field(default=None, description="Accept only TLS, and only with a client certificate.")
    max_associations: int = Field(
        default=32, ge=1, description="Associations at one time. Further senders are told to retry."
    )
    max_image_mb: int = Field(default=256, ge=1, description="A larger object is turned away.")
    min_free_mb: int = Field(
        default=512, ge=0, description="With less disk space, senders are told to keep their images."
    )
    timeout_seconds: float = Field(
        default=60, gt=0, description="A sender that is silent for this long is disconnected."
    )

    @model_validator(mode="after")
    def _closed_by_default(self) -> Self:
        if not is_loopback(self.host) and not self.allowed_senders:
            raise ValueError(
                "to listen beyond loopback, name each sender in [[listener.allowed_senders]] (ae_title and addresses)"
            )
        return self


class Destination(Section):
    name: str = Field(
        default="", description="Its name in the ledger and in logs. By default its AE title, or its URL's host."
    )
    ae_title: AeTitle | None = Field(default=None, description="The called AE title, for C-STORE.")
    host: str | None = Field(default=None, description="Host name or address, for C-STORE.")
    port: Port | None = Field(default=None, examples=[104], description="Port, for C-STORE.")
    url: HttpUrl | None = Field(default=None, description="A DICOMweb root, to send by STOW-RS instead.")
    username: str | None = Field(default=None, description="User name for HTTP basic authentication.")
    password: SecretStr | None = Field(default=None, description="Password for HTTP basic authentication.")
    token: SecretStr | None = Field(default=None, description="Bearer token for STOW-RS.")
    tls: ClientTls | None = Field(default=None, description="Connect by TLS, and verify the destination's certificate.")
    forms: tuple[Annotated[Form, AnyCase], ...] = Field(
        default=DEFAULT_FORMS,
        min_length=1,
        description='What it gets: "sr" (Comprehensive SR), "enhanced-sr" (for older archives), "picture", "pdf".',
    )
    timeout_seconds: float = Field(default=30, gt=0, description="How long to wait for a connection or an answer.")

    @field_validator("url")
    @classmethod
    def _root(cls, url: HttpUrl | None) -> HttpUrl | None:
        """Archives' manuals often give the STOW-RS address itself."""
        return url and HttpUrl(str(url).rstrip("/").removesuffix("/studies"))

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        dimse = {"ae_title": self.ae_title, "host": self.host, "port": self.port}
        if self.url and any(dimse.values()):
            raise ValueError("give either url (STOW-RS) or ae_title, host and port (C-STORE), not both")
        if not self.url and (missing := [key for key, value in dimse.items() if not value]):
            raise ValueError(f"{', '.join(missing)} missing: give ae_title, host and port, or a url")
        if self.url and (self.url.username or self.url.password):
            raise ValueError("give credentials as username and password, not inside the url")
        if self.url and self.tls and self.url.scheme != "https":
            raise ValueError("tls is set, so the url must begin with https://")
        if not self.name:
            object.__setattr__(self, "name", self.url.host if self.url else self.ae_title)
        return self

    @model_validator(mode="after")
    def _nothing_unused(self) -> Self:
        if not self.url and (self.username or self.password or self.token):
            raise ValueError(f"{self.name} takes C-STORE, and username, password and token are only for a url")
        if self.token and (self.username or self.password):
            raise ValueError("give either token, or username and password, not both")
        if self.password and not self.username:
            raise ValueError("password is set, so username must be too")
        if self.url and self.tls and self.tls.server_name:
            raise ValueError("tls.server_name is only for C-STORE: the certificate must name the url's host")
        return self


class ConsoleSettings(Section):
    enabled: bool = Field(
        default=True, description="Whether `boneage serve` starts the console, with /health and /metrics."
    )
    host: str = Field(default="127.0.0.1", description="Address to listen on. Any but loopback needs `tls`.")
    port: Port = Field(default=8080, description="Port to listen on.")
    tls: ServerTls | None = Field(default=None, description="Serve HTTPS.")
    blind_share: float = Field(default=0.05, ge=0, le=1, description="The share of studies offered for blind reading.")

    @model_validator(mode="after")
    def _https_beyond_loopback(self) -> Self:
        if not is_loopback(self.host) and not self.tls:
            raise ValueError("beyond loopback the console needs HTTPS: set certificate and key in [console.tls]")
        return self
