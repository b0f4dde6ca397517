"""The node's configuration: a TOML file, overridden by `BONEAGE_*` variables."""

import difflib
import ipaddress
import json
import os
import tomllib
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from boneage.node.errors import NodeError
from boneage.node.reports.forms import DEFAULT_FORMS, Form

ENV_PREFIX = "BONEAGE_"

_config_folder: ContextVar[Path] = ContextVar("config_folder", default=Path())


class ConfigurationError(NodeError):
    """The configuration cannot be used. The message names each setting at fault."""


def _beside_config(path: Path) -> Path:
    # Every command must find the same ledger, from whichever folder it is run.
    return (_config_folder.get() / path.expanduser()).absolute()


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:  # PS3.5 6.2
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return title


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


SitePath = Annotated[Path, AfterValidator(_beside_config)]
AeTitle = Annotated[str, AfterValidator(_ae_title)]
Port = Annotated[int, Field(ge=1, le=65535)]
AnyCase = BeforeValidator(_lower_case)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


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

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        dimse = {"ae_title": self.ae_title, "host": self.host, "port": self.port}
        if self.url and any(dimse.values()):
            raise ValueError("give either url (STOW-RS) or ae_title, host and port (C-STORE), not both")
        if not self.url and (missing := [key for key, value in dimse.items() if not value]):
            raise ValueError(f"{' and '.join(missing)} missing: give ae_title, host and port, or a url")
        if self.url and (self.url.username or self.url.password):
            raise ValueError("give credentials as username and password, not inside the url")
        if self.url and self.tls and self.url.scheme != "https":
            raise ValueError("tls is set, so the url must begin with https://")
        if not self.name:
            object.__setattr__(self, "name", self.url.host if self.url else self.ae_title)
        return self


class WorkerSettings(Section):
    engine: Annotated[Literal["auto", "tensorrt", "openvino"], AnyCase] = Field(
        default="auto", description='"auto" is TensorRT where it is installed and finds a GPU, else OpenVINO.'
    )
    model: SitePath | None = Field(
        default=None, description="The bundle that a new ledger starts with. Change it later with `boneage model`."
    )
    count: int = Field(default=1, ge=1, description="Worker processes that `boneage serve` starts.")
    threads: int | None = Field(
        default=None, ge=1, examples=[2], description="CPU threads for each worker. By default the engine chooses."
    )
    batch_size: int = Field(
        default=8, ge=1, le=8, description="The most images taken at once. No image waits for a batch."
    )
    timeout_seconds: float = Field(default=60, gt=0, description="A worker that is stuck for this long is restarted.")


class TriageSettings(Section):
    descriptions: tuple[str, ...] = Field(
        default=(),
        description="If set, only studies whose description holds one of these phrases (or a code below) are read.",
    )
    procedure_codes: tuple[str, ...] = Field(
        default=(), description="If set, only studies with one of these procedure codes (or a phrase above) are read."
    )
    max_age_years: int = Field(
        default=21, gt=0, description="Older patients are ignored, unless bone age is asked for."
    )


class ReportSettings(Section):
    sd_table: SitePath | None = Field(
        default=None, description="The site's own SD table, in place of the Brush Foundation's."
    )
    refusal_delay_seconds: float = Field(
        default=15,
        ge=0,
        description="A refusal waits this long, and is dropped if another image of the study gets an age.",
    )


class LedgerSettings(Section):
    url: SecretStr | None = Field(
        default=None, description="postgresql://user:password@host/database. By default a SQLite file in `data_dir`."
    )
    lease_seconds: float = Field(
        default=20, ge=1, description="Work in the hands of a dead process resumes after this long."
    )


class BrokerSettings(Section):
    url: SecretStr | None = Field(
        default=None, description="redis://:password@host:6379/0. By default a folder in `data_dir`."
    )

    @field_validator("url")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not url.get_secret_value().startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("it must look like redis://:password@host:6379/0. Leave it out on one machine")
        return url


class SenderSettings(Section):
    max_retry_seconds: float = Field(
        default=30, gt=0, description="The longest pause between tries. Retries never stop."
    )


class RetentionSettings(Section):
    ignored_hours: float = Field(
        default=12, ge=0, le=23, description="Ignored and repeated images are removed after this."
    )
    keep_days: float = Field(
        default=30, ge=0, description="Other images and their pictures go this long after delivery."
    )
    keep_read_days: float = Field(
        default=365, ge=0, description="An image with a reader's own age is kept this long after it, for training."
    )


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


def _overridden(stated: Any, variables: Any) -> Any:
    """Key by key. BONEAGE_DESTINATIONS__0__PASSWORD reaches into the file's first destination."""
    if isinstance(variables, str) and variables.startswith("["):  # pydantic leaves lists inside a list's items as text
        with suppress(ValueError):
            return json.loads(variables)
    if not isinstance(variables, dict):
        return variables
    if variables and all(key.isdigit() for key in variables):
        numbered = {str(number): item for number, item in enumerate(stated if isinstance(stated, list) else ())}
        numbered |= {key: _overridden(numbered.get(key), value) for key, value in variables.items()}
        return [numbered[key] for key in sorted(numbered, key=int)]
    stated = stated if isinstance(stated, dict) else {}
    return stated | {key: _overridden(stated.get(key), value) for key, value in variables.items()}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", extra="forbid", frozen=True, hide_input_in_errors=True
    )

    data_dir: SitePath = Field(
        default=Path("boneage-data"), description="Folder for images, the ledger and compiled engines."
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = Field(
        default="info", description="How much is logged. No level logs patient data."
    )
    listener: ListenerSettings = Field(default=ListenerSettings(), description="Receiving images.")
    destinations: tuple[Destination, ...] = Field(min_length=1, description="Where reports are sent.")
    worker: WorkerSettings = Field(default=WorkerSettings(), description="Assessing images.")
    triage: TriageSettings = Field(default=TriageSettings(), description="Which images are for this node.")
    reports: ReportSettings = Field(default=ReportSettings(), description="What reports say.")
    sender: SenderSettings = Field(default=SenderSettings(), description="Delivering reports.")
    retention: RetentionSettings = Field(default=RetentionSettings(), description="How long pixels are kept.")
    console: ConsoleSettings = Field(default=ConsoleSettings(), description="The web console and its API.")
    ledger: LedgerSettings = Field(default=LedgerSettings(), description="The database.")
    broker: BrokerSettings = Field(default=BrokerSettings(), description="The queue that wakes workers and senders.")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (InitSettingsSource(settings_cls, _overridden(init_settings(), env_settings())),)

    @field_validator("destinations", mode="before")
    @classmethod
    def _not_one_table(cls, value: Any) -> Any:
        if isinstance(value, dict):
            raise ValueError("write [[destinations]] with double brackets, once for each destination")
        return value

    @field_validator("destinations")
    @classmethod
    def _distinct_names(cls, destinations: tuple[Destination, ...]) -> tuple[Destination, ...]:
        names = [destination.name for destination in destinations]
        if doubled := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two destinations are called {min(doubled)}: give each its own name")
        return destinations

    @property
    def spool_dir(self) -> Path:
        return self.data_dir / "spool"

    @property
    def models_dir(self) -> Path:
        return self.data_dir / "models"

    @property
    def engine_cache_dir(self) -> Path:
        return self.data_dir / "engines"


def load_settings(path: Path | None) -> Settings:
    """Read the file, if there is one, and the environment. Relative paths start at the file's folder."""
    source = str(path) if path else "the environment (no --config was given)"
    token = _config_folder.set(path.parent if path else Path())
    try:
        _reject_misspelt_variables()
        values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        if private := [key for key in values if key.startswith("_")]:  # BaseSettings would take these as options
            raise ConfigurationError(f"Cannot use {source}:\n  {private[0]}: no such setting")
        return Settings(**values)
    except OSError as error:
        raise ConfigurationError(f"Cannot read {source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"Cannot read {source}: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, SettingsError) as error:
        raise ConfigurationError(f"Cannot read {source}: {error}") from None
    except ValidationError as error:
        raise ConfigurationError("\n  ".join([f"Cannot use {source}:", *faults(error)])) from None
    finally:
        _config_folder.reset(token)


def faults(error: ValidationError) -> list[str]:
    found = []
    for fault in error.errors():
        where = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            sections: list[type[BaseModel]] = [Settings, ListenerTls, *Section.__subclasses__()]
            keys = {key for section in sections for key in section.model_fields}
            close = difflib.get_close_matches(str(fault["loc"][-1]).lower(), keys - {fault["loc"][-1]}, n=1)
            found.append(f"{where}: no such setting" + (f" (did you mean {close[0]}?)" if close else ""))
        elif where == "destinations" and fault["type"] == "missing":
            found.append("destinations: name the PACS in a [[destinations]] section, with ae_title, host and port")
        elif not (fault["type"] == "too_short" and error.error_count() > 1):  # an echo of its items' own faults
            found.append(f"{where}: {fault['msg'].removeprefix('Value error, ')}")
    return found


def _reject_misspelt_variables() -> None:
    """Only near misses are errors, since Kubernetes and others add BONEAGE_* variables of their own."""
    known = list(Settings.model_fields)
    for name, field in Settings.model_fields.items():
        known += [f"{name}__{key}" for key in getattr(field.annotation, "model_fields", ())]
    for variable in os.environ:
        name = variable.lower().removeprefix(ENV_PREFIX.lower())
        if not variable.upper().startswith(ENV_PREFIX) or name.split("__")[0] in Settings.model_fields:
            continue
        if "tcp://" not in os.environ[variable] and (close := difflib.get_close_matches(name, known, 1, 0.85)):
            raise ConfigurationError(f"{variable}: no such setting (did you mean {ENV_PREFIX}{close[0].upper()}?)")
