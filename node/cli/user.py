"""`boneage user`: the console's users and their API tokens."""

import sys
from typing import Annotated, Literal

import typer

from boneage.node.cli._options import Config, administer

app = typer.Typer(no_args_is_help=True, help="Add and manage the console's users.")

Name = Annotated[str, typer.Argument(help="The user's name, which their corrections carry into reports.")]
RoleName = Literal["reader", "administrator"]


@app.command()
def add(
    name: Name,
    role: Annotated[RoleName, typer.Option(case_sensitive=False, help="What the user may do.")] = "reader",
    no_password: Annotated[bool, typer.Option("--no-password", help="For a program that uses a token.")] = False,
    config: Config = None,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from boneage.node.console import users
    from boneage.node.ledger.accounts import Role

    user = users.add(administer(config), name, Role(role), None if no_password else _new_password())
    print(f"Added {user.name} ({user.role}).")


@app.command("list")
def list_users(config: Config = None) -> None:
    """List the users."""
    from boneage.node.console import users

    listed = users.listed(administer(config))
    for user in listed:
        print(f"{user.name:<24} {user.role:<14} {'disabled' * user.disabled}".rstrip())
    if not listed:
        print("No users yet. Add one: boneage user add NAME --role administrator")


@app.command()
def password(name: Name, config: Config = None) -> None:
    """Set a new password. It ends the user's sessions and tokens, and lifts a block on their logins."""
    from boneage.node.console import users

    print(f"{users.change(administer(config), name, password=_new_password()).name} has a new password.")


@app.command()
def role(name: Name, role: Annotated[RoleName, typer.Argument(case_sensitive=False)], config: Config = None) -> None:
    """Change a user's role."""
    from boneage.node.console import users
    from boneage.node.ledger.accounts import Role

    print(f"{users.change(administer(config), name, role=Role(role)).name} now has the role {role}.")


@app.command()
def disable(name: Name, config: Config = None) -> None:
    """Shut a user out at once. Their readings and their audit trail stay."""
    from boneage.node.console import users

    print(f"Disabled {users.change(administer(config), name, disabled=True).name}.")


@app.command()
def enable(name: Name, config: Config = None) -> None:
    """Let a disabled user in again."""
    from boneage.node.console import users

    print(f"Enabled {users.change(administer(config), name, disabled=False).name}.")


@app.command()
def token(
    name: Name,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "",
    days: Annotated[int, typer.Option(help="How long it lasts.")] = 365,
    config: Config = None,
) -> None:
    """Print a new API token, which acts as the user. It cannot be shown again."""
    from boneage.node.console import users

    print(users.issue_token(administer(config), name, label, days))


def _new_password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
