"""A commented configuration file, written from the settings' own descriptions and defaults."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from boneage.node.errors import NodeError
from boneage.node.settings import Destination, ListenerSettings, Settings, faults

_HEAD = """\
# The configuration of a boneage node. A line such as `# port = 11112` shows a default: remove the # to change it.
# A relative path starts at this file's folder. After a change, run `boneage check` and restart the node.
"""


def configuration(pacs: str | None, senders: Sequence[str], data_dir: Path | None) -> str:
    chosen: dict[str, Any] = {"data_dir": str(data_dir.absolute())} if data_dir else {}
    if pacs:
        if not (parts := re.fullmatch(r"(.+)@\[?([^@\s]+?)\]?:(\d+)", pacs.strip())):
            raise NodeError("Give --pacs as AET@HOST:PORT, such as PACS@10.1.2.3:104.")
        chosen["destinations"] = [{"ae_title": parts[1], "host": parts[2], "port": int(parts[3])}]
        _check("--pacs", Destination, chosen["destinations"][0])
    if senders:
        if not all("@" in sender for sender in senders):
            raise NodeError("Give --sender as AET@ADDRESS, such as CR1@10.1.2.7 or CR1@10.1.2.0/24.")
        named = (sender.strip().rpartition("@") for sender in senders)
        allowed = [{"ae_title": title, "addresses": [address]} for title, _, address in named]
        chosen["listener"] = {"host": "0.0.0.0", "allowed_senders": allowed}
        _check("--sender", ListenerSettings, chosen["listener"])
    return "\n".join([_HEAD, *_lines(Settings, "", chosen)]) + "\n"


def _check(option: str, section: type[BaseModel], values: Mapping[str, Any]) -> None:
    try:
        section.model_validate(values)
    except ValidationError as error:
        raise NodeError(f"Cannot use {option}: {'; '.join(faults(error))}") from None


def _lines(section: type[BaseModel], prefix: str, chosen: Mapping[str, Any]) -> Iterator[str]:
    # In TOML a table's own keys come before the tables inside it.
    for key, field in sorted(section.model_fields.items(), key=lambda item: _section(item[1]) is not None):
        about = textwrap.fill(field.description or "", 118, initial_indent="## ", subsequent_indent="## ")
        if (inner := _section(field)) is None:
            yield about
            yield f"{key} = {_toml(chosen[key])}" if key in chosen else f"# {key} = {_default(field)}"
            continue
        listed = get_origin(field.annotation) is tuple
        heading = f"[[{prefix}{key}]]" if listed else f"[{prefix}{key}]"
        # An empty table would switch an optional section on.
        active = key in chosen or isinstance(field.default, BaseModel)
        for values in chosen.get(key, [{}]) if listed else [chosen.get(key, {})]:
            yield from ("", about, heading if active else f"# {heading}")
            yield from _lines(inner, f"{prefix}{key}.", values)


def _section(field: FieldInfo) -> type[BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _default(field: FieldInfo) -> str:
    if not field.is_required() and field.default is not None:
        return _toml(field.default)
    return _toml(field.examples[0]) if field.examples else '"..."'


def _toml(value: Any) -> str:
    """JSON's strings, numbers, booleans and lists are TOML's too."""
    return json.dumps(value, default=str, ensure_ascii=False)
