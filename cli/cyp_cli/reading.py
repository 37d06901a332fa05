"""The options of every command that reads files, declared once."""

import functools
import inspect
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cyp_cli import config
from cyp_model.errors import CypError
from cyp_model.times import DAY

if TYPE_CHECKING:  # `cyp serve` and `cyp --help` load no training library.
    from cyp_model.ads import Ad
    from cyp_trainer.clicklog import ClickLog
    from cyp_trainer.reading import ReadOptions

MIN_MEMORY_LIMIT = 500 * 10**6
FOR_LOGS_ONLY = ("since", "until", "memory_limit", "trust_log", "conversions", "clicks", "conversion_events")

Command = Callable[..., None]


def _read_options(
    context: typer.Context,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OURS=THEIRS",
            help="What the files call a column. Name one again to join text, or to fill blanks from another.",
        ),
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KIND]",
            help="A column of the log or the ads file to learn from. Repeat, or use commas.",
        ),
    ] = None,
    conversions: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that counts each ad's conversions.")
    ] = None,
    clicks: Annotated[
        list[str] | None, typer.Option(metavar="FILES", help="A table of clicks, joined by request and ad.")
    ] = None,
    conversion_events: Annotated[
        list[str] | None, typer.Option(metavar="FILES", help="A table of conversions, joined likewise.")
    ] = None,
    catalogue: Annotated[
        list[str] | None,
        typer.Option(metavar="FILES", help="Dated snapshots of the ads. Each impression sees its own day's."),
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Count bad rows and write them to a file, and go on.")
    ] = False,
    bad_rows_file: Annotated[Path, typer.Option(metavar="FILE", help="Where skipped rows go.")] = Path(
        "cyp-bad-rows.csv"
    ),
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, typer.Option(help="How to read a date such as 01/02/2024.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of text that is not Unicode, such as cp1251 or gbk.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DAY", help="The first day (UTC) or time to read.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="DAY", help="The last day (UTC) to read, or the time to stop before."),
    ] = None,
    memory_limit: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", envvar="CYP_MEMORY_LIMIT", help="Such as 4GB. The rest spills to TMPDIR."
        ),
    ] = None,
    trust_log: Annotated[
        bool, typer.Option("--trust-log", help="Read a log even if its counts look implausible.")
    ] = False,
) -> "ReadOptions":
    from cyp_trainer.reading import ReadOptions

    given = _renames(column or [])
    standing = _renames(config.columns_of(context))
    return ReadOptions(
        columns=standing | given,
        standing_columns=tuple(standing.keys() - given.keys()),
        features=tuple(feature or ()),
        conversions=conversions,
        clicks=clicks or None,
        conversion_events=conversion_events or None,
        catalogue=catalogue or None,
        skip_bad_rows=skip_bad_rows,
        bad_rows_file=bad_rows_file,
        date_order=date_order,
        encoding=encoding,
        since=None if since is None else _moment("--since", since, days_later=0),
        until=None if until is None else _moment("--until", until, days_later=1),
        memory_limit=None if memory_limit is None else _size(memory_limit),
        trust_log=trust_log,
        warn=warn,
    )


def with_read_options(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the options above, and passes them to it as its argument `read_options`."""
    shared = inspect.signature(_read_options).parameters.values()
    added = [option for option in shared if option.name not in without]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {option.name: arguments.pop(option.name) for option in added}
            command(read_options=_read_options(**given), **arguments)

        own = dict(inspect.signature(command).parameters)
        del own["read_options"]
        signature = inspect.Signature(
            [each.replace(kind=each.KEYWORD_ONLY) for each in (*own.values(), *added)]
        )
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {name: option.annotation for name, option in signature.parameters.items()}
        return run

    return decorate


def ads_for(log: "ClickLog", path: str | None, options: "ReadOptions") -> "dict[str, Ad]":
    """The ads for a log that was read with a model's columns."""
    from cyp_trainer.reading import read_ads

    ads = read_ads(path, options)
    notice_missing_ads(log, ads, path, options)
    return ads


def log_and_ads(
    logs: list[str], path: str | None, options: "ReadOptions"
) -> "tuple[ClickLog, dict[str, Ad]]":
    """What a model is trained on. `--feature` may name columns of either."""
    from cyp_trainer.reading import read_log_and_ads

    log, ads = read_log_and_ads(logs, path, options)
    check_read(log, ads, path, options)
    return log, ads


def check_read(log: "ClickLog", ads: Collection[str], path: str | None, options: "ReadOptions") -> None:
    unmatched = options.columns.keys() - options.matched_columns - set(options.standing_columns)
    if unmatched:
        ours = min(unmatched)
        raise CypError(f"--column {ours}=... matches no column of these files. Mend it, or leave it out.")
    notice_missing_ads(log, ads, path, options)


def notice_missing_ads(
    log: "ClickLog", ads: Collection[str], path: str | None, options: "ReadOptions"
) -> None:
    """A file whose ids are spelled another way, or are stale, would otherwise go unnoticed."""
    logged = log.lists.ad_ids
    missing = [ad_id for ad_id in logged if ad_id not in ads]
    source = path or (options.catalogue and "The catalogue")
    if source and missing:
        warn(f"{source} lacks {len(missing):,} of the log's {len(logged):,} ads, such as {missing[0]!r}.")


def warn(line: str) -> None:
    typer.echo(line, err=True)


def _renames(pairs: list[str]) -> dict[str, list[str]]:
    renames: dict[str, list[str]] = {}
    for pair in pairs:
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not theirs:
            raise CypError(f"--column {pair!r} is not OURS=THEIRS. Write it like query=search_term.")
        renames.setdefault(ours, []).append(theirs)
    return renames


def _moment(option: str, text: str, days_later: int) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise CypError(f"{option} {text!r} is not a date. Write 2024-01-31 or 2024-01-31T18:00Z.") from None
    seconds = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    is_a_day = len(text) <= len("2024-01-31")
    return seconds + days_later * DAY if is_a_day else seconds


def _size(text: str) -> int:
    import duckdb

    with_unit = text.strip().upper().removesuffix("B") + "B"  # Kubernetes writes 4Gi.
    ((size,),) = duckdb.execute("SELECT try(parse_formatted_bytes(?))", [with_unit]).fetchall()
    if size is None or size < MIN_MEMORY_LIMIT:
        raise CypError(f"--memory-limit {text!r} is not a size of 500MB or more. Write it like 4GB.")
    return int(size)
