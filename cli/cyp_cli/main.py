"""The entry point: gathers the commands, and turns a user's mistake into one line."""

import gc
import importlib
import os
import pkgutil
import sys

import typer

from cyp_cli import commands
from cyp_cli.config import add_config_option
from cyp_model.errors import CypError

app = typer.Typer(
    help="Picks the ad list with the highest predicted click yield.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
add_config_option(app)


def main() -> None:
    # The matrices here are small, and idle BLAS threads spin on the cores that the kernels need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # Imports and big batches make many objects, and little garbage.
    try:
        app()
    except MemoryError:
        sys.exit("cyp: memory ran out. Give it more, or read fewer days with --since.")
    except (CypError, OSError) as error:
        print(f"cyp: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
