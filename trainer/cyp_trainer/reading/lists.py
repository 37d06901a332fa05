"""The lists that `cyp score` scores."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import Lists
from cyp_trainer.reading import arrays, faults, impressions, parsing, rows, times, values
from cyp_trainer.reading.columns import CONTEXT, LISTS, SETTING
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.paths import Paths, find_files
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.sources import Table
from cyp_trainer.reading.tables import open_tables
from cyp_trainer.reading.workspace import Workspace, open_workspace


def read_lists(paths: Paths, options: ReadOptions | None = None) -> Lists:
    """In the order of the input, with queries and contexts not yet normalised."""
    with open_workspace(options or ReadOptions(), find_files(paths)) as work:
        tables = list(open_tables(work, LISTS))
        if len(tables) == 1 and (lists := _if_clean(work, tables[0])) is not None:
            return lists
        survey = rows.open_rows(work, tables)
        if len(survey.shapes) != 1:
            problem = "have different shapes. Score each alone" if survey.shapes else "are empty. Name others"
            raise CypError(f"The files of lists {problem}.")
        picked = ", ".join(["time", "ads", *(name for name in SETTING if name in survey.columns)])
        if "per_list" in survey.shapes:
            # Rows that share a request_id are the candidates of one request, and each gets its score.
            faults.report(work, rows.bad_rows(survey.shapes))
            in_order = f"SELECT {picked} FROM per_list WHERE fault IS NULL ORDER BY file, record"
            return arrays.to_lists(work.arrow(in_order))
        rows.survey_rows(work, survey)
        if bad_rows := impressions.gather(work, survey, Grouping(kept_apart="true")):
            faults.report(work, bad_rows)
        places = (
            "SELECT request_id::VARCHAR AS request_id, min((file, record)) AS place FROM per_ad GROUP BY 1"
        )
        in_order = f"SELECT {picked} FROM impressions JOIN ({places}) USING (request_id) ORDER BY place"
        return arrays.to_lists(work.arrow(in_order))


def _if_clean(work: Workspace, table: Table) -> Lists | None:
    """Takes the cells as they are, and then checks each distinct string once, in half the time.

    None if anything needs tidying or is wrong: the row-by-row route does the one and explains the other.
    """
    types = table.types
    setting = [name for name in SETTING if name in types]
    if types.get("ads") not in ("VARCHAR", "VARCHAR[]") or any(types[name] != "VARCHAR" for name in setting):
        return None
    time, has_time = "NULL::BIGINT", "false"
    if "time" in types:
        time = times.parse("time", types["time"], times.date_order(work, table, "time"))
        has_time = values.is_filled("time", types["time"])
    texts = ", ".join(f"coalesce({name}, '') AS {name}" for name in setting)
    cells = work.arrow(f"""
        SELECT * EXCLUDE (fault, has_time),
            fault IS NOT NULL OR has_time AND NOT {times.is_plausible("time")} AS bad
        FROM (SELECT {texts}, ads, {time} AS time, {has_time} AS has_time, fault FROM ({table.sql}))
    """)
    ads = pc.split_pattern(cells["ads"], "|") if types["ads"] == "VARCHAR" else cells["ads"]
    if pc.any(cells["bad"]).as_py() or pc.list_flatten(ads).null_count:
        return None
    lists = arrays.to_lists(cells.drop_columns("ads").append_column("ads", ads))
    strings = {"query": lists.queries, "ad_id": lists.ad_ids}
    strings |= {
        name: [getattr(context, name) for context in lists.contexts] for name in CONTEXT if name in types
    }
    if lists.depth.max(initial=0) > MAX_DEPTH or _has_an_ad_twice(lists):
        return None
    for name, distinct in strings.items():
        work.database.register("strings", pa.table({name: pa.array(distinct, pa.string())}))
        checks = parsing.text_checks(name) + [("starts_with(ad_id, '[')", "an array")] * (name == "ad_id")
        if not parsing.is_clean(work, "strings", values.is_untidy(name), checks):
            return None
    return lists


def _has_an_ad_twice(lists: Lists) -> bool:
    ad, starts = lists.ad, lists.starts
    for gap in range(1, lists.depth.max(initial=0)):
        slots = np.flatnonzero(ad[gap:] == ad[:-gap])
        if (starts[np.searchsorted(starts, slots, side="right")] > slots + gap).any():
            return True
    return False
