"""A commented configuration file, written from the settings' own descriptions and defaults."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from boneage.node.errors import NodeError
from boneage.node.settings.loading import destination_at, faults
from boneage.node.settings.network import ListenerSettings
from boneage.node.settings.sections import Settings
from boneage.node.settings.values import section_in

_HEAD = """\
# The configuration of a boneage node. A line such as `# port = 11112` shows a default: remove the # to change it.
# A relative path starts at this file's folder. After a change, run `boneage check` and restart the node.
"""


def configuration(pacs: str | None, senders: Sequence[str], data_dir: Path | None) -> str:
    chosen: dict[str, Any] = {"data_dir": str(data_dir.absolute())} if data_dir else {}
    if pacs:
        chosen["destinations"] = [destination_at(pacs, "--pacs").model_dump(include={"ae_title", "host", "port"})]
    if senders:
        if not all("@" in sender for sender in senders):
            raise NodeError("Give --sender as AET@ADDRESS, such as CR1@10.1.2.7 or CR1@10.1.2.0/24.")
        named = (sender.strip().rpartition("@") for sender in senders)
        allowed = [{"ae_title": title, "addresses": [address]} for title, _, address in named]
        chosen["listener"] = {"host": "0.0.0.0", "allowed_senders": allowed}
        try:
            ListenerSettings.model_validate(chosen["listener"])
        except ValidationError as error:
            raise NodeError(f"Cannot use --sender: {'; '.join(faults(error))}") from None
    return "\n".join([_HEAD, *_lines(Settings, "", chosen)]) + "\n"


def _lines(section: type[BaseModel], prefix: str, chosen: Mapping[str, Any]) -> Iterator[str]:
    # In TOML a table's own keys come before the tables inside it.
    for key, field in sorted(section.model_fields.items(), key=lambda item: section_in(item[1]) is not None):
        about = textwrap.fill(field.description or "", 118, initial_indent="## ", subsequent_indent="## ")
        if (inner := section_in(field)) is None:
            yield about
            yield f"{key} = {_toml(chosen[key])}" if key in chosen else f"# {key} = {_default(field)}"
            continue
        listed = get_origin(field.annotation) is tuple
        heading = f"[[{prefix}{key}]]" if listed else f"[{prefix}{key}]"
        # An empty table would switch an optional section on.
        active = key in chosen or field.is_required() or isinstance(field.default, BaseModel)
        for values in chosen.get(key, [{}]) if listed else [chosen.get(key, {})]:
            yield from ("", about, heading if active else f"# {heading}")
            yield from _lines(inner, f"{prefix}{key}.", values)


def _default(field: FieldInfo) -> str:
    if not field.is_required() and field.default is not None:
        return _toml(field.default)
    return _toml(field.examples[0]) if field.examples else '"..."'


def _toml(value: Any) -> str:
    """JSON's strings, numbers, booleans and lists are TOML's too."""
    return json.dumps(value, default=str, ensure_ascii=False)
