from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cyp_cli.options import Seed
from cyp_model.errors import CypError

app = typer.Typer()


class Shape(StrEnum):
    lists = "lists"
    timed = "timed"
    events = "events"


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    queries: Annotated[int, typer.Option(help="Distinct queries in the training log.")] = 2_000,
    seed: Seed = 0,
    shape: Annotated[
        Shape,
        typer.Option(
            help="lists: a row per query and list. timed: also per period and context. "
            "events: a row per shown ad, with click times."
        ),
    ] = Shape.lists,
    impressions: Annotated[
        int | None,
        typer.Option(help="Mean impressions of a query in training: 600 for lists, otherwise 60."),
    ] = None,
    max_depth: Annotated[int, typer.Option(help="The most ads in a list.")] = 4,
    force: Annotated[bool, typer.Option("--force", help="Replace files of the same names.")] = False,
) -> None:
    """Write a simulated sponsored-search market whose true click yields are known."""
    from cyp_trainer.simulator import Market, write_market
    from cyp_trainer.simulator.files import FILES

    existing = [folder / name for name in FILES if (folder / name).exists()]
    if existing and not force:
        raise CypError(f"{existing[0]} exists; choose another folder, or pass --force to replace it")
    if impressions is None:
        impressions = 600 if shape is Shape.lists else 60
    market = Market(queries, seed, impressions=impressions, max_depth=max_depth, timed=shape is Shape.timed)
    for name, rows in write_market(market, folder, events=shape is Shape.events).items():
        print(f"{folder / name}: {rows:,} rows")
