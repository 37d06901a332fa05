"""From parsed rows to a table with a row for each list, by the short cut if the rows allow it."""

from collections.abc import Collection

import pyarrow as pa

from cyp_trainer.reading.grouping import impressions
from cyp_trainer.reading.grouping.requests import Grouping
from cyp_trainer.reading.grouping.tidy_requests import tidy_lists
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, window

MAX_TIDY_ROWS = 10_000_000


def group_lists(work: Workspace, survey: Survey) -> tuple[pa.Table, str | None]:
    """The lists, of which equal ones may be summed, and SQL for the bad rows if there are any."""
    # The short cut sums nothing, so it holds every request at once.
    if not work.options.memory_limit and survey.counts["rows"] <= MAX_TIDY_ROWS:
        tidy = tidy_lists(work, survey)
        if tidy is not None:
            return tidy, None
    faulty = make_view(work, survey)
    return work.arrow(lists_sql(work)), faulty


def group_share(work: Workspace, survey: Survey) -> tuple[pa.Table, str | None]:
    """The same for a share of a large log. Every request keeps its id, whichever way it was grouped."""
    tidy = tidy_lists(work, survey)
    if tidy is not None:
        return tidy, None
    faulty = make_view(work, survey, keeps_ids=True)
    return work.arrow(lists_sql(work)), faulty


def make_view(
    work: Workspace, survey: Survey, keeps_ids: bool = False, extras: Collection[str] = ()
) -> str | None:
    """Makes the view `impressions`, and returns SQL for the bad rows if there are any."""
    faulty = impressions.gather(work, survey, Grouping(window(work.options), keeps_ids), extras)
    impressions.cut(work, survey)
    return faulty


def lists_sql(work: Workspace) -> str:
    return f"SELECT request_id, {impressions.list_columns(work)} FROM impressions"
