"""cyp.toml: defaults for every command's options, under the names that the command line gives them."""

import difflib
import functools
import inspect
import os
import tomllib
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from cyp_model.errors import CypError

DEFAULT_FILE = Path("cyp.toml")
NOT_SHARED = ("force", "replace", "out")  # Each destroys something else in each command.
# The environment wins over the file. Typer sees to that, except where the service reads the variable itself.
SERVICE_VARIABLES = {
    "host": "CYP_HOST",
    "port": "CYP_PORT",
    "workers": "CYP_WORKERS",
    "model": "CYP_MODEL_VERSION",
}


def add_config_option(app: typer.Typer) -> None:
    """Gives every command of the app, at any depth, the option --config."""
    for command in app.registered_commands:
        if command.callback:
            command.callback = _with_config(command.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            add_config_option(group.typer_instance)


def columns_of(context: typer.Context) -> list[str]:
    """The file's mappings, as OURS=THEIRS. A --column replaces only those for its own column."""
    return context.meta.get("columns", [])


def _with_config(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(config: Path | None, **arguments: Any) -> None:
        command(**arguments)

    about = "Defaults for the options.  [default: cyp.toml, if it exists]"
    annotation = Annotated[
        Path | None, typer.Option(metavar="FILE", callback=_load, is_eager=True, help=about)
    ]
    option = inspect.Parameter("config", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    run.__signature__ = inspect.Signature([*inspect.signature(command).parameters.values(), option])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {"config": annotation}
    return run


def _load(context: typer.Context, path: Path | None) -> None:
    """Runs before the other options are read, and sets their defaults."""
    if path is None and not DEFAULT_FILE.exists():
        return
    path = path or DEFAULT_FILE
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise CypError(f"{path} is not TOML: {error}. Mend it.") from None
    _check(document, context.find_root().command, str(path))
    options = _options(context.command)
    settings = {key: value for key, value in _settings(document, context).items() if key in options}
    if context.info_name == "serve":
        overridden = {key for key, variable in SERVICE_VARIABLES.items() if os.environ.get(variable)}
        settings = {key: value for key, value in settings.items() if key not in overridden}
    if settings:
        typer.echo(f"Defaults from {path}: {', '.join(settings)}", err=True)
    columns = settings.pop("column", {})
    context.meta["columns"] = [f"{ours}={name}" for ours, names in columns.items() for name in _listed(names)]
    context.default_map = {
        options[key].name: _as_typed(value, options[key]) for key, value in settings.items()
    }


def _options(command: Any) -> dict[str, Any]:
    """A command's options and arguments by key: `skip-bad-rows` for --skip-bad-rows, and `logs` for LOG..."""
    options = {}
    for option in command.params:
        long_names = [name.removeprefix("--") for name in option.opts if name.startswith("--")]
        options[long_names[0] if long_names else option.name] = option
    options.pop("config", None)
    return options


def _commands_under(command: Any) -> Iterator[Any]:
    yield command
    for inner in getattr(command, "commands", {}).values():
        yield from _commands_under(inner)


def _check(table: dict[str, Any], command: Any, place: str) -> None:
    """Every command refuses the whole file's mistakes, so that none waits for the night's training."""
    inner = getattr(command, "commands", {})
    options = {key: option for each in _commands_under(command) for key, option in _options(each).items()}
    for key, value in table.items():
        if key in inner and isinstance(value, dict):
            _check(value, inner[key], f"{place}, [{key}]")
        elif key not in options:
            alike = difflib.get_close_matches(key, [*options, *inner], n=1)
            remedy = f"Did you mean {alike[0]!r}?" if alike else "The keys are the options in --help."
            raise CypError(f"{place}: {key!r} is no option. {remedy}")
        elif inner and key in NOT_SHARED:
            raise CypError(f"{place}: {key!r} differs by command. Put it under one, such as [aggregate].")
        elif key == "column":
            if not (isinstance(value, dict) and all(map(_is_names, value.values()))):
                raise CypError(f'{place}: write column as a table, with lines such as query = "Search term".')
        else:
            _check_value(value, options[key], f"{place}: {key}")


def _is_names(value: Any) -> bool:
    return all(isinstance(name, str) for name in _listed(value))


def _check_value(value: Any, option: Any, place: str) -> None:
    if getattr(option, "is_flag", False):
        if not isinstance(value, bool):
            raise CypError(f"{place} takes true or false.")
        return
    values = _listed(value) if _takes_many(option) else [value]
    if any(isinstance(each, bool | list | dict) for each in values):
        wanted = "a list of texts" if _takes_many(option) else "one text, number or date"
        raise CypError(f"{place} takes {wanted}.")


def _settings(document: dict[str, Any], context: Any) -> dict[str, Any]:
    """The file's top level, and over it the table of each command on the way to this one."""
    names: list[str] = []
    while context.parent:
        names.insert(0, context.info_name)
        context = context.parent
    settings: dict[str, Any] = {}
    tables = [document]
    for name in names:
        table = tables[-1].get(name)
        tables.append(table if isinstance(table, dict) else {})
    for table in tables:
        settings |= {key: value for key, value in table.items() if not isinstance(value, dict)}
        if "column" in table:
            settings["column"] = settings.get("column", {}) | table["column"]
    return settings


def _takes_many(option: Any) -> bool:
    return option.multiple or option.nargs == -1


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_typed(value: Any, option: Any) -> Any:
    """As the command line would have it, so that the same code checks it."""
    if isinstance(value, bool):
        return value
    texts = [each.isoformat() if isinstance(each, date) else str(each) for each in _listed(value)]
    return texts if _takes_many(option) else texts[0]
