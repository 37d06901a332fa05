import sys
from typing import Annotated

import typer

from cyp_cli import options, reading

app = typer.Typer()


@app.command()
def score(
    lists: Annotated[str, typer.Argument(metavar="LISTS", help="A file with a query and ads in each row.")],
    ads: options.AdsFile = None,
    model: options.Version = None,
    store: options.Store = options.DEFAULT_STORE,
    name: options.Name = options.DEFAULT_NAME,
    columns: reading.Columns = None,
    skip_bad_rows: reading.SkipBadRows = False,
    bad_rows_file: reading.BadRowsFile = reading.DEFAULT_BAD_ROWS_FILE,
    date_order: reading.DateOrder = None,
) -> None:
    """Print each list's predicted click yield as CSV, in the order of the input."""
    from cyp_model import Ranker
    from cyp_model.stores import open_store
    from cyp_trainer.reading import read_ads, read_lists, write_scores

    how = reading.read_options(columns, skip_bad_rows, bad_rows_file, date_order)
    ranker = Ranker(open_store(store, name).load(model), warm_options=False)
    rows = read_lists(lists, how)
    write_scores(rows, ranker.score(rows, read_ads(ads, how)).click_yields, sys.stdout.buffer)
