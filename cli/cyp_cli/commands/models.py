"""`cyp models`: what is in the store, and which version serves."""

import json
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cyp_cli.options import DEFAULT_NAME, DEFAULT_STORE, Json, Name, Store

if TYPE_CHECKING:
    from cyp_model import stores
    from cyp_model.format.model import Model

app = typer.Typer()
models = typer.Typer(no_args_is_help=True)
app.add_typer(models, name="models", help="List, inspect, activate, roll back and delete published models.")


@models.command("list")
def list_versions(store: Store = DEFAULT_STORE, name: Name = DEFAULT_NAME, as_json: Json = False) -> None:
    """List the stored versions, the latest first."""
    opened = _open(store, name)
    state = opened.state()
    rows = [_describe(state, entry) for entry in reversed(state.versions.values())]
    if as_json:
        print(json.dumps({"held": state.held, "versions": rows}, indent=2))
    elif not rows:
        print(f"{opened.location} has no model named {name!r}; run `cyp train`", file=sys.stderr)
    else:
        print(f"{'VERSION':<12}  {'PUBLISHED':<25}  {'SIZE':>9}  ROLE")
        for row in rows:
            size = f"{row['bytes'] / 1e6:.1f} MB"
            print(f"{row['version']}  {row['published']}  {size:>9}  {', '.join(row['roles'])}".rstrip())
        if state.held:
            print("A rollback holds: new models are candidates until you activate one.", file=sys.stderr)


@models.command()
def show(
    version: Annotated[str | None, typer.Argument(help="By default the active one.")] = None,
    store: Store = DEFAULT_STORE,
    name: Name = DEFAULT_NAME,
) -> None:
    """Print a version's settings, data summary and quality as JSON."""
    opened = _open(store, name)
    state = opened.state()
    entry = opened.entry(state, version)
    print(json.dumps(_describe(state, entry) | opened.fetch(entry).summary, indent=2))


@models.command()
def activate(version: str, store: Store = DEFAULT_STORE, name: Name = DEFAULT_NAME) -> None:
    """Serve this version, if it loads. Ends the hold of a rollback."""
    _open(store, name).activate(version, check=_check)
    print(f"{version} is active")


@models.command()
def rollback(store: Store = DEFAULT_STORE, name: Name = DEFAULT_NAME) -> None:
    """Serve the version that was active before, and hold it against new trainings."""
    version = _open(store, name).rollback(check=_check)
    print(f"{version} is active, and holds until you run `cyp models activate`")


@models.command()
def drop_candidate(store: Store = DEFAULT_STORE, name: Name = DEFAULT_NAME) -> None:
    """Stop sending shadow or live traffic to the candidate."""
    _open(store, name).drop_candidate()
    print("there is no candidate now")


@models.command()
def delete(
    version: str,
    store: Store = DEFAULT_STORE,
    name: Name = DEFAULT_NAME,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is the candidate, or a replica is pinned to it.")
    ] = False,
) -> None:
    """Delete a version for good, with the ads' text that it holds. The active one cannot be deleted."""
    opened = _open(store, name)
    was_target = opened.state().rollback_target == version
    opened.delete(version, force)
    print(f"deleted {version}")
    if was_target:
        target = opened.state().rollback_target
        print(f"a rollback now goes to {target}" if target else "no version is left to roll back to")


@models.command()
def collect(
    store: Store = DEFAULT_STORE,
    name: Name = DEFAULT_NAME,
    keep: Annotated[int, typer.Option(min=1, help="How many of the latest versions to keep.")] = 5,
) -> None:
    """Delete old versions and unfinished uploads. A publish that is under way fails, harmlessly.

    The active version, the candidate and the rollback target always stay.
    """
    print(f"deleted {_open(store, name).collect(keep, grace=0)} old or unfinished uploads")


def _open(store: str, name: str) -> "stores.Store":
    from cyp_model.stores import open_store

    return open_store(store, name)


def _check(model: "Model") -> None:
    from cyp_model import Ranker

    Ranker(model, warm_options=False)


def _describe(state: "stores.State", entry: "stores.Entry") -> dict[str, Any]:
    roles = {"active": state.active, "candidate": state.candidate, "rollback target": state.rollback_target}
    return {
        "version": entry.version,
        "published": datetime.fromtimestamp(entry.published, UTC).isoformat(timespec="seconds"),
        "bytes": entry.size,
        "roles": [role for role, version in roles.items() if version == entry.version],
    }
