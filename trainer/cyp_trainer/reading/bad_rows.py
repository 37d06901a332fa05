"""No row is dropped silently: a bad one stops the run or, on request, is counted and written out."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cyp_model.errors import CypError
from cyp_trainer import s3
from cyp_trainer.reading.workspace import Workspace, batches, literal
from cyp_trainer.reading.writing import write_csv

BATCH_ROWS = 10_000

Checks = list[tuple[str, str]]  # an SQL condition, and the cause that it reveals


class BadRow(NamedTuple):
    file: str
    row: int
    cause: str
    content: str

    @property
    def identity(self) -> int:
        """Tables in memory may share a name, and a second reading may give another cause."""
        return hash((self.file, self.row, self.content))


def first_fault(checks: Checks) -> str:
    """SQL for the `fault` that a row has already, or else the cause of the first check that it fails."""
    cases = " ".join(f"WHEN {condition} THEN {literal(cause)}" for condition, cause in checks)
    return f"CASE WHEN fault IS NOT NULL THEN fault {cases} END"


def report(work: Workspace, bad_rows: str | None) -> None:
    """`bad_rows` selects file, record, fault, and content for a format that has no lines to show."""
    if bad_rows:
        settle(work, locate(work, bad_rows))


def locate(work: Workspace, bad_rows: str) -> Iterator[BadRow]:
    """Finds each row's number and text in its file."""
    limit = "" if work.options.skip_bad_rows else "LIMIT 1"
    result = work.run(f"SELECT file, record, fault, content FROM ({bad_rows}) ORDER BY file, record {limit}")
    rows = itertools.chain.from_iterable(iter(lambda: result.fetchmany(BATCH_ROWS), []))
    for number, group in itertools.groupby(rows, key=lambda row: row[0]):
        file = work.files[number]
        walk = enumerate(file.records()) if file.records else None
        for _, index, cause, content in group:
            if walk is None:
                yield BadRow(file.name, index + 1, cause, content)
            else:
                record = next(record for place, record in walk if place == index)
                yield BadRow(file.name, record.row, cause, ",".join(record.cells))


def settle(work: Workspace, bad_rows: Iterable[BadRow]) -> None:
    """Stops at the first row, or counts them all and writes them out."""
    options = work.options
    causes: Counter[str] = Counter()
    written: Counter[str] = Counter()
    written_before = set(options.written_rows if options.is_second_reading else ())
    with s3.output_file(options.bad_rows_file) as path:
        s3.fetch([path])
        for batch in batches(bad_rows, BATCH_ROWS):
            if not options.skip_bad_rows:
                file, row, cause, content = batch[0]
                raise CypError(
                    f"{file}, row {row}: {cause}: {content[:200]!r}. Mend it, or pass --skip-bad-rows."
                )
            causes.update(bad.cause for bad in batch)
            new = [bad for bad in batch if bad.identity not in written_before]
            if new:
                _append(work, path, new)
                written.update(bad.cause for bad in new)
    for cause, count in sorted(written.items()):
        options.warn(f"Rows skipped and written to {s3.name_of(options.bad_rows_file)}: {count:,} ({cause})")
    work.skipped += causes


def _append(work: Workspace, path: Path, rows: list[BadRow]) -> None:
    """`path` is the bad-rows file, or its local copy."""
    named = work.options.bad_rows_file
    started = named in work.options.started_files
    if not started and path.exists() and path.stat().st_size:
        with path.open("rb") as stream:
            if stream.readline(100).rstrip() != ",".join(BadRow._fields).encode():
                raise CypError(
                    f"{s3.name_of(named)} holds something other than bad rows. Name another --bad-rows-file."
                )
    with path.open("ab" if started else "wb") as stream:
        write_csv(pa.table(list(zip(*rows, strict=True)), BadRow._fields), stream, header=not started)
    work.options.started_files.add(named)
    work.options.written_rows.extend(bad.identity for bad in rows)
