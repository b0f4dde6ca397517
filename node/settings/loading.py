"""Reads the configuration, and words its faults for the administrator."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError
from pydantic_settings import SettingsError

from boneage.node.errors import NodeError
from boneage.node.settings.destinations import Destination
from boneage.node.settings.environment import misspelt_variable
from boneage.node.settings.sections import Settings
from boneage.node.settings.values import config_folder, section_in

_NO_CONFIGURATION = "There is no boneage.toml here. Name the file with --config, or write one with `boneage init`."
_NO_DESTINATION = "destinations: name the PACS in a [[destinations]] section, with ae_title, host and port"
_PLAINER = {
    "tuple_type": 'write a list, such as ["a", "b"]',
    "string_type": "write it in quotes",
    "model_type": "this is a section, with keys of its own",
    "ip_any_network": "give an address such as 10.1.2.7 or a range such as 10.1.2.0/24, and no host name",
}


class ConfigurationError(NodeError):
    """The configuration cannot be used. The message names each setting at fault."""


class _SettingsWithoutDestinations(Settings):
    destinations: tuple[Destination, ...] = ()


def load_settings(path: Path | None, need_destinations: bool = True) -> Settings:
    """Read the file, if there is one, and the environment. Relative paths start at the file's folder."""
    if misspelt := misspelt_variable(Settings):
        raise ConfigurationError(misspelt)
    source = str(path) if path else "the environment"
    token = config_folder.set(path.parent if path else Path())
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        if private := [key for key in values if key.startswith("_")]:  # BaseSettings would take these as options
            raise ConfigurationError(f"Cannot use {source}:\n  {private[0]}: no such setting")
        return (Settings if need_destinations else _SettingsWithoutDestinations)(**values)
    except OSError as error:
        raise ConfigurationError(f"Cannot read {source}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigurationError(f"Cannot read {source}: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, SettingsError) as error:
        remedy = ". Move these keys into the first section of that name" if " twice" in str(error) else ""
        raise ConfigurationError(f"Cannot read {source}: {error}{remedy}") from None
    except ValidationError as error:
        if path is None and faults(error) == [_NO_DESTINATION]:
            raise ConfigurationError(_NO_CONFIGURATION) from None
        raise ConfigurationError("\n  ".join([f"Cannot use {source}:", *faults(error)])) from None
    finally:
        config_folder.reset(token)


def destination_at(address: str, option: str) -> Destination:
    """From AET@HOST:PORT, as given to a command's `option`."""
    if not (parts := re.fullmatch(r"(.+)@\[?([^@\s]+?)\]?:(\d+)", address.strip())):
        raise ConfigurationError(f"Give {option} as AET@HOST:PORT, such as PACS@10.1.2.3:104.")
    try:
        return Destination(ae_title=parts[1], host=parts[2], port=int(parts[3]))
    except ValidationError as error:
        raise ConfigurationError(f"Cannot use {option}: {'; '.join(faults(error))}") from None


def faults(error: ValidationError) -> list[str]:
    found = []
    for fault in error.errors():
        where, kind = ".".join(map(str, fault["loc"])), fault["type"]
        if kind == "extra_forbidden":
            found.append(f"{where}: no such setting{_guess([part for part in fault['loc'] if isinstance(part, str)])}")
        elif where == "destinations" and kind == "missing":
            found.append(_NO_DESTINATION)
        elif kind == "tuple_type" and isinstance(fault["input"], dict):
            found.append(f"{where}: write [[{where}]] with double brackets, once for each")
        elif not (kind == "too_short" and error.error_count() > 1):  # an echo of its items' own faults
            found.append(f"{where}: {_PLAINER.get(kind) or fault['msg'].removeprefix('Value error, ')}")
    return found


def _guess(place: Sequence[str]) -> str:
    """A key is either in the wrong section, which is easily done in TOML, or misspelt."""
    sections, key = dict(_keys(Settings, "")), place[-1].lower()
    here = sections.get(".".join(place[:-1]), [])
    if key not in here and (homes := [name for name, keys in sections.items() if key in keys]):
        return (
            f" (it belongs {' or '.join(f'under [{home}]' if home else 'above the first section' for home in homes)})"
        )
    close = difflib.get_close_matches(key, here, n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _keys(section: type[BaseModel], name: str) -> Iterator[tuple[str, list[str]]]:
    yield name, list(section.model_fields)
    for key, field in section.model_fields.items():
        if inner := section_in(field):
            yield from _keys(inner, f"{name}.{key}".lstrip("."))
