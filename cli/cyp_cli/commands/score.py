import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from cyp_cli import options, reading
from cyp_model.startup import leave_out_scipy

if TYPE_CHECKING:
    from cyp_model import Ranker
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()


@app.command()
@reading.with_read_options(without=reading.FOR_LOGS_ONLY)
def score(
    read_options: "ReadOptions",
    lists: Annotated[str, typer.Argument(metavar="LISTS", help="A file with a query and ads in each row.")],
    ads: options.AdsFile = None,
    model: options.Version = None,
    store: options.Store = options.DEFAULT_STORE,
    name: options.Name = options.DEFAULT_NAME,
) -> None:
    """Print each list's predicted click yield as CSV, in the order of the input."""
    from concurrent.futures import ThreadPoolExecutor

    from cyp_model.stores import open_store
    from cyp_trainer.reading import read_ads, read_lists, write_scores

    def load() -> "Ranker":
        from cyp_model import Ranker

        return Ranker(stored, warm_options=False)

    leave_out_scipy()
    stored = open_store(store, name).load(model)
    read_options = replace(read_options, schema=stored.schema)
    with ThreadPoolExecutor(1) as aside:  # Starting Numba takes as long as reading a million lists.
        ranker = aside.submit(load)
        rows = read_lists(lists, read_options)
        given = read_ads(ads, read_options)
    write_scores(rows, ranker.result().score(rows, given).click_yields, sys.stdout.buffer)
