import sys
from typing import TYPE_CHECKING, Annotated

import typer

from cyp_cli import options, reading
from cyp_model.errors import CypError
from cyp_model.startup import leave_out_scipy

if TYPE_CHECKING:
    from cyp_model import Ranker
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()


@app.command()
@reading.with_read_options(without=reading.FOR_LOGS_ONLY)
def score(
    read_options: "ReadOptions",
    lists: Annotated[str, typer.Argument(metavar="LISTS", help="A log of any shape. It needs no clicks.")],
    slots: Annotated[bool, typer.Option("--slots", help="Print each shown ad's rates.")] = False,
    ads: options.AdsFile = None,
    model: options.Version = None,
    store: options.Store = options.DEFAULT_STORE,
    name: options.Name = options.DEFAULT_NAME,
) -> None:
    """Print each list's predicted click yield as CSV, in the order of the input."""
    from concurrent.futures import ThreadPoolExecutor

    from cyp_model.stores import open_store
    from cyp_trainer.reading import read_ads, read_lists, read_slots, write_scores, write_slot_scores

    def load() -> "Ranker":
        from cyp_model import Ranker

        return Ranker(stored, warm_options=False)

    leave_out_scipy()
    stored = open_store(store, name).load(model)
    read_options = read_options.for_model(stored)
    with ThreadPoolExecutor(1) as aside:  # Starting Numba takes as long as reading a million lists.
        ranker = aside.submit(load)
        shown = read_slots(lists, read_options) if slots else None
        rows = shown.lists if shown else read_lists(lists, read_options)
        given = read_ads(ads, read_options)
    scores = ranker.result().predict(rows, given)
    if shown is None:
        write_scores(rows, scores.click_yields, sys.stdout.buffer)
    elif scores.click_rates is None:
        raise CypError(
            "This model scores whole lists only. Leave --slots out, or train on clicks by position."
        )
    else:
        columns = {
            "click_rate": scores.click_rates,
            "conversion_rate": scores.conversion_rates,
            "value_per_conversion": scores.conversion_values,
        }
        known = {name: column for name, column in columns.items() if column is not None}
        write_slot_scores(shown.ids, shown.slot, known, sys.stdout.buffer)
