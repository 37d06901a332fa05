"""The lists that `cyp score` scores."""

from dataclasses import replace

from cyp_model.lists import Lists
from cyp_trainer.reading import arrays, impressions
from cyp_trainer.reading.columns import LISTS
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files
from cyp_trainer.reading.rows import parse_tables
from cyp_trainer.reading.tables import File, open_tables
from cyp_trainer.reading.workspace import open_workspace


def read_lists(paths: Paths, options: ReadOptions | None = None) -> Lists:
    """In the order of the input, with queries and contexts not yet normalised."""
    files = [File(path) for path in find_files(paths)]
    with open_workspace(replace(options or ReadOptions(), since=None, until=None)) as work:
        rows = parse_tables(work, open_tables(work, files, LISTS))
        impressions.gather(work, files, rows)
        return arrays.to_lists(work.arrow("FROM impressions ORDER BY file, record"))
