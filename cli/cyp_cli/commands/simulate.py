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
    marketplace = "marketplace"


class KindOfUser(StrEnum):
    cascade = "cascade"
    independent = "independent"
    choice = "choice"


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    queries: Annotated[int, typer.Option(help="Distinct queries in the training log.")] = 2_000,
    seed: Seed = 0,
    shape: Annotated[
        Shape,
        typer.Option(
            help="lists: a row per query and list. timed: also per period and context. "
            "events: a row per shown ad, with click times. "
            "marketplace: likewise, with users, prices, page positions and conversions."
        ),
    ] = Shape.lists,
    impressions: Annotated[
        int | None,
        typer.Option(help="Mean impressions of a query in training: 600 for lists, otherwise 60."),
    ] = None,
    max_depth: Annotated[
        int | None, typer.Option(help="The most ads in a list: 8 for marketplace, otherwise 4.")
    ] = None,
    users: Annotated[
        KindOfUser, typer.Option(help="How the users of a marketplace read a page.")
    ] = KindOfUser.cascade,
    synonyms: Annotated[
        float, typer.Option(help="The share of queries that name their product by a word that no ad uses.")
    ] = 0.0,
    force: Annotated[bool, typer.Option("--force", help="Replace files of the same names.")] = False,
) -> None:
    """Write a simulated market whose true click yields are known."""
    from cyp_trainer.simulator import Market, Marketplace, write_market, write_marketplace
    from cyp_trainer.simulator.files import FILES

    existing = [folder / name for name in FILES if (folder / name).exists()]
    if existing and not force:
        raise CypError(f"{existing[0]} exists; choose another folder, or pass --force to replace it")
    if impressions is None:
        impressions = 600 if shape is Shape.lists else 60
    if max_depth is None:
        max_depth = 8 if shape is Shape.marketplace else 4
    if shape is Shape.marketplace:
        requests = queries * impressions
        marketplace = Marketplace(
            queries, seed, requests=requests, max_depth=max_depth, users=users, synonyms=synonyms
        )
        written = write_marketplace(marketplace, folder)
    elif users is KindOfUser.cascade:
        timed = shape is Shape.timed
        market = Market(
            queries, seed, impressions=impressions, max_depth=max_depth, timed=timed, synonyms=synonyms
        )
        written = write_market(market, folder, events=shape is Shape.events)
    else:
        raise CypError(f"the {shape} shape has only cascade users; add --shape marketplace")
    for name, rows in written.items():
        print(f"{folder / name}: {rows:,} rows")
