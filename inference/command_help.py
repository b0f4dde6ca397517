"""Help text for both commands, `boneage` and `boneage-train`."""

from typing import Any

from typer.core import TyperGroup, TyperOption


class PlainHelpGroup(TyperGroup):
    """Give it to the top `Typer` as `cls`. Typer shows `<bool>` beside every flag, as if it took a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        commands: list[Any] = [self]
        for command in commands:
            commands += getattr(command, "commands", {}).values()
            for parameter in command.get_params(ctx):
                if isinstance(parameter, TyperOption) and parameter.is_flag:
                    parameter.metavar = ""
        return super().parse_args(ctx, args)
