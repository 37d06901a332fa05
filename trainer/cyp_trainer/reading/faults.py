"""No row is dropped silently: a bad one stops the run or, on request, is counted and written out."""

import itertools
from collections.abc import Iterator

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer.reading.tables import File
from cyp_trainer.reading.workspace import Workspace, literal
from cyp_trainer.reading.writing import write_csv

BATCH_ROWS = 10_000
COLUMNS = ("file", "row", "cause", "content")


def first_fault(checks: list[tuple[str, str]]) -> str:
    """SQL for the cause of the first (condition, cause) that holds."""
    cases = " ".join(f"WHEN {condition} THEN {literal(cause)}" for condition, cause in checks)
    return f"CASE WHEN fault IS NOT NULL THEN fault {cases} END"


def report(work: Workspace, files: list[File], bad_rows: str) -> None:
    """`bad_rows` selects file, record, fault, and content for a format that has no lines to show."""
    options = work.options
    limit = "" if options.skip_bad_rows else "LIMIT 1"
    result = work.run(f"SELECT file, record, fault, content FROM ({bad_rows}) ORDER BY file, record {limit}")
    rows = _locate(files, itertools.chain.from_iterable(iter(lambda: result.fetchmany(BATCH_ROWS), [])))
    while batch := list(itertools.islice(rows, BATCH_ROWS)):
        if not options.skip_bad_rows:
            raise bad_row_error(*batch[0])
        work.skipped.update(cause for _, _, cause, _ in batch)
        started = options.bad_rows_file in options.started_files
        with options.bad_rows_file.open("ab" if started else "wb") as stream:
            write_csv(pa.table(list(zip(*batch, strict=True)), COLUMNS), stream, header=not started)
        options.started_files.add(options.bad_rows_file)


def bad_row_error(file: str, row: int, cause: str, content: str) -> CypError:
    return CypError(f"{file}, row {row}: {cause}: {content[:200]!r}. Mend the row, or pass --skip-bad-rows.")


def _locate(
    files: list[File], rows: Iterator[tuple[int, int, str, str]]
) -> Iterator[tuple[str, int, str, str]]:
    for number, group in itertools.groupby(rows, key=lambda row: row[0]):
        file = files[number]
        walk = enumerate(file.records()) if file.records else None
        for _, index, cause, content in group:
            if walk is None:
                yield str(file.path), index + 1, cause, content
            else:
                record = next(record for place, record in walk if place == index)
                yield str(file.path), record.row, cause, ",".join(record.cells)
