"""Help text for both commands, `boneage` and `boneage-train`."""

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
                shown = parameter.display_type(ctx).strip("<>").removesuffix(" range")
                plain = _PLAIN_TYPES.get(shown, shown if "|" in shown else shown.upper())
                parameter.display_type = lambda ctx, plain=plain: plain
        return super().parse_args(ctx, args)
