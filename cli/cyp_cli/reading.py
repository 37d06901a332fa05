"""The options of every command that reads files."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cyp_model.errors import CypError

if TYPE_CHECKING:
    from cyp_model.ads import Ad
    from cyp_trainer.clicklog import ClickLog
    from cyp_trainer.reading import ReadOptions

DEFAULT_BAD_ROWS_FILE = Path("cyp-bad-rows.csv")
MIN_MEMORY_LIMIT = 500 * 10**6

Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="What the files call a column. Repeat for more."),
]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Count bad rows and write them to a file, and go on.")
]
BadRowsFile = Annotated[Path, typer.Option("--bad-rows-file", metavar="FILE", help="Where skipped rows go.")]
Since = Annotated[
    str | None, typer.Option("--since", metavar="DAY", help="The first day (UTC) or time to read.")
]
Until = Annotated[
    str | None,
    typer.Option("--until", metavar="DAY", help="The last day (UTC) to read, or the time to stop before."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option("--date-order", help="How to read a date such as 01/02/2024.")
]
MemoryLimit = Annotated[
    str | None,
    typer.Option(
        "--memory-limit",
        metavar="SIZE",
        envvar="CYP_MEMORY_LIMIT",
        help="Such as 4GB. Past it, aggregation spills to TMPDIR.",
    ),
]


def read_options(
    columns: list[str] | None = None,
    skip_bad_rows: bool = False,
    bad_rows_file: Path = DEFAULT_BAD_ROWS_FILE,
    date_order: Literal["dmy", "mdy"] | None = None,
    since: str | None = None,
    until: str | None = None,
    memory_limit: str | None = None,
) -> "ReadOptions":
    from cyp_trainer.reading import ReadOptions

    return ReadOptions(
        columns=dict(map(_rename, columns or [])),
        skip_bad_rows=skip_bad_rows,
        bad_rows_file=bad_rows_file,
        date_order=date_order,
        since=None if since is None else _moment("--since", since, days_later=0),
        until=None if until is None else _moment("--until", until, days_later=1),
        memory_limit=None if memory_limit is None else _size(memory_limit),
        warn=warn,
    )


def ads_for(log: "ClickLog", path: str | None, options: "ReadOptions") -> "dict[str, Ad]":
    """A file whose ids are spelled another way, or are stale, would otherwise go unnoticed."""
    from cyp_trainer.reading import read_ads

    ads = read_ads(path, options)
    logged = log.lists.ad_ids
    if path and (missing := [ad_id for ad_id in logged if ad_id not in ads]):
        warn(f"{path} lacks {len(missing):,} of the log's {len(logged):,} ads, such as {missing[0]!r}.")
    return ads


def warn(line: str) -> None:
    typer.echo(line, err=True)


def _rename(pair: str) -> tuple[str, str]:
    from cyp_trainer.reading.columns import AD_COLUMNS, LOG_COLUMNS

    ours, _, theirs = (part.strip() for part in pair.partition("="))
    known = dict.fromkeys((*LOG_COLUMNS, *AD_COLUMNS))
    if ours not in known or not theirs:
        raise CypError(f"--column {pair!r} is not OURS=THEIRS. OURS is one of {', '.join(known)}.")
    return ours, theirs


def _moment(option: str, text: str, days_later: int) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise CypError(f"{option} {text!r} is not a date. Write 2024-01-31 or 2024-01-31T18:00Z.") from None
    if len(text) <= len(date.min.isoformat()):
        moment += timedelta(days=days_later)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT])(I?)B?", text.strip().upper())
    size = int(float(match[1]) * (1024 if match[3] else 1000) ** ("MGT".index(match[2]) + 2)) if match else 0
    if size < MIN_MEMORY_LIMIT:
        raise CypError(f"--memory-limit {text!r} is not a size of 500MB or more. Write it like 4GB.")
    return size
