"""The kinds of value that settings have."""

import re
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr
from pydantic.fields import FieldInfo

config_folder: ContextVar[Path] = ContextVar("config_folder", default=Path())


def _beside_config(path: Path) -> Path:
    # Every command must find the same ledger, from whichever folder it is run.
    return (config_folder.get() / path.expanduser()).absolute()


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:  # PS3.5 6.2
        raise ValueError("an AE title has 1 to 16 ASCII characters, and no backslash")
    return title


def _phrase(text: str) -> str:
    if not any(map(str.isalnum, text)):
        raise ValueError("it has no letter or digit, so no study would match it")
    return text


def _server_url(url: SecretStr) -> SecretStr:
    # The rest of such a password would be taken for the host, and so be looked up and logged.
    if re.search(r"://[^:/]*:.*[@/?#].*@", url.get_secret_value()):
        raise ValueError("in its password, write @ as %40, / as %2F, ? as %3F and # as %23")
    return url


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


SitePath = Annotated[Path, AfterValidator(_beside_config)]
AeTitle = Annotated[str, AfterValidator(_ae_title)]
Phrase = Annotated[str, AfterValidator(_phrase)]
ServerUrl = Annotated[SecretStr, AfterValidator(_server_url)]
Port = Annotated[int, Field(ge=1, le=65535)]
AnyCase = BeforeValidator(_lower_case)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def section_in(field: FieldInfo) -> type[Section] | None:
    """The table, or the list's tables, that this setting holds."""
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)
