"""A run's drafts, less what the folder has already, and tied to the stored requests that they continue."""

from dataclasses import dataclass, field
from pathlib import Path

from cyp_model.errors import CypError
from cyp_model.schema.text import normalise
from cyp_trainer.aggregation import matching, overlaps
from cyp_trainer.aggregation.days import UNDATED, around, day_name
from cyp_trainer.aggregation.list_columns import columns_of, values_by_ad
from cyp_trainer.aggregation.state import KINDS, FolderState, write_state
from cyp_trainer.reading.parsing.overlaps import has_concurrent_files
from cyp_trainer.reading.workspace import Workspace

ALL_WITH_IDS = "FROM new_requests WHERE request_id IS NOT NULL"
ALL_WITHOUT_IDS = "FROM new_requests WHERE request_id IS NULL"


@dataclass
class Merge:
    added: FolderState = field(default_factory=FolderState)
    days: set[int] = field(default_factory=set)  # those whose sums may have changed
    repeats: int = 0  # requests, and rows without an id, that were stored already


def merge(work: Workspace, drafted: FolderState, stored: FolderState, drafts: Path, add: bool) -> Merge:
    """Raises CypError where the drafts may correct or repeat what is stored, unless `add` says they don't."""
    result = Merge(days=drafted.days)
    work.run(f"CREATE OR REPLACE TABLE {matching.COMPARISONS}")
    overlaps.find_copies(work, drafted)
    work.database.create_function("normalise", normalise)
    for day in sorted(drafted.days):
        nearby = around([day]) | {UNDATED}
        if day == UNDATED:  # An export may have lost its times.
            nearby |= around(drafted.days) if len(drafted.days) > 1 else stored.days
        new = drafted.on({day})
        _open_day(work, new, stored.on(nearby), stored.on({day}))
        if add or work.has_rows("FROM unknown_sources"):
            with_ids = _unseen_with_ids(work, day, add, result)
            without_ids = _unseen_without_ids(work, day, add, result)
            is_all_unseen = with_ids == ALL_WITH_IDS and without_ids == ALL_WITHOUT_IDS
            unseen = f"({with_ids}) UNION ALL BY NAME ({without_ids})"
            result.added |= new if is_all_unseen else _draft_again(work, new, unseen, drafts)
        else:
            result.repeats += work.one("SELECT count(*) FROM new_requests WHERE joins IS NULL")[0]
    work.database.remove_function("normalise")
    if work.has_rows("FROM comparisons"):
        (requests,) = work.one(f"SELECT count(*) FROM {drafted.requests()} WHERE joins IS NULL")
        corrected = matching.find_corrected_file(work, requests)
        if corrected:
            day, name = corrected
            raise _refusal(day, f"they repeat {name}, but lack some of its requests or clicks")
    return result


def _open_day(work: Workspace, new: FolderState, nearby: FolderState, same_day: FolderState) -> None:
    """Makes the views that `matching` and `overlaps` read."""
    views = {
        "new_requests": f"FROM {new.requests()}",
        "old_requests": f"FROM {nearby.requests()}",
        "new_lists": f"FROM {new.lists(work)}",
        "lists": f"FROM {(new | nearby).lists(work)}",
        "new_sources": f"SELECT source, min(name) AS name FROM {new.sources()} GROUP BY source",
        "old_sources": f"SELECT source, min(name) AS name FROM {nearby.sources()} GROUP BY source",
        "known_sources": f"SELECT source, min(name) AS name FROM {same_day.sources()} GROUP BY source",
        "unknown_sources": "FROM new_sources ANTI JOIN known_sources USING (source)",
        "rewritten_names": "SELECT name FROM unknown_sources SEMI JOIN known_sources USING (name)",
    }
    for name, sql in views.items():
        work.run(f"CREATE OR REPLACE VIEW {name} AS {sql}")


def _values_read(work: Workspace) -> list[str]:
    return values_by_ad(columns_of(work, "new_lists"))


def _unseen_with_ids(work: Workspace, day: int, add: bool, result: Merge) -> str:
    """SQL for the new parts that are to be stored, each tied to the request that it continues."""
    if not matching.find_pairs(work, _values_read(work)):
        return ALL_WITH_IDS
    if not add:
        contradiction = matching.find_contradiction(work, day)
        if contradiction:
            raise _refusal(day, contradiction)
        matching.compare_with_stored_files(work, day)
    matching.match(work, add)
    if not work.has_rows("FROM matches"):
        return ALL_WITH_IDS
    result.days.update(work.arrow("SELECT DISTINCT old_day FROM matches WHERE NOT is_repeat")[0].to_pylist())
    result.repeats += work.one("SELECT count(*) FROM matches WHERE is_repeat")[0]
    return """
        SELECT new.* REPLACE (coalesce(key, joins) AS joins, is_late OR follows IS TRUE AS is_late)
        FROM new_requests AS new LEFT JOIN matches ON new.request_id = matches.request_id
            AND new.list = matches.list AND new.time IS NOT DISTINCT FROM matches.time
        WHERE new.request_id IS NOT NULL AND is_repeat IS NOT TRUE
    """


def _unseen_without_ids(work: Workspace, day: int, add: bool, result: Merge) -> str:
    """SQL for the new rows without an id that are to be stored."""
    is_concurrent = not add and has_concurrent_files(work, ALL_WITHOUT_IDS)
    if not (is_concurrent or work.has_rows("SELECT source FROM known_sources UNION FROM copied_sources")):
        return ALL_WITHOUT_IDS
    (rows,) = work.one(f"SELECT count(*) {ALL_WITHOUT_IDS}")
    if not (rows or work.has_rows("FROM old_requests WHERE request_id IS NULL")):
        return ALL_WITHOUT_IDS
    unseen = overlaps.find_unseen_rows(work, day, _values_read(work))
    changed = overlaps.find_changed_values(work)
    if changed:
        name = day_name(day)
        raise CypError(f"{changed}. To store these, name all of that day's files and pass --replace {name}.")
    doubt = None if add else overlaps.find_doubt(work)
    if is_concurrent and not doubt:
        doubt = overlaps.find_doubt_within_run(work)
    if doubt:
        raise _refusal(day, doubt)
    result.repeats += rows - unseen
    return f"SELECT {', '.join(KINDS['requests'])} FROM unseen_rows" if unseen < rows else ALL_WITHOUT_IDS


def _draft_again(work: Workspace, new: FolderState, requests: str, drafts: Path) -> FolderState:
    (day,) = new.days

    def write(kind: str, rows: str) -> FolderState:
        return write_state(work, kind, f"SELECT *, {day} AS day FROM ({rows})", drafts, [day])

    drafted = write("requests", requests)
    for kind in ("lists", "singles"):
        lists = new.of_kind(kind).lists(work)
        drafted |= write(kind, f"FROM {lists} SEMI JOIN {drafted.requests()} USING (list)")
    return drafted | write("sources", "FROM unknown_sources")


def _refusal(day: int, cause: str) -> CypError:
    name = day_name(day)
    return CypError(
        f"Cannot tell whether these files add to {name} or correct it: {cause}. "
        f"Pass --add to keep both, or name all of that day's files and pass --replace {name}."
    )
