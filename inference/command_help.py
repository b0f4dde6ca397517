"""Help text for both commands, `boneage` and `boneage-train`."""

from functools import partial
from typing import Any

from typer.core import TyperGroup

_PLAIN_TYPES = {"bool": "", "str": "TEXT", "int": "N", "float": "NUMBER", "directory": "DIR", "list[Path]": "PATH"}


class PlainHelpGroup(TyperGroup):
    """Give it to the top `Typer` as `cls`. Typer shows Python's types, and `<bool>` as if a flag took a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        commands: list[Any] = [self]
        for command in commands:
            commands += getattr(command, "commands", {}).values()
            for parameter in command.get_params(ctx):
                parameter.display_type = partial(_plain_type, parameter)
        return super().parse_args(ctx, args)


def _plain_type(parameter: Any, ctx: Any) -> str:
    shown: str = type(parameter).display_type(parameter, ctx).strip("<>").removesuffix(" range")
    return _PLAIN_TYPES.get(shown, shown if "|" in shown else shown.upper())
