import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from cyp_cli import options, reading
from cyp_cli.training import progress_bar
from cyp_model.errors import CypError

if TYPE_CHECKING:
    from cyp_trainer.clicklog import ClickLog
    from cyp_trainer.reading import Events, ReadOptions
    from cyp_trainer.rivals import Unsupported

app = typer.Typer()

MAX_EVENTS = 20_000_000  # Single impressions are held in memory.

Method = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Run only this one, such as LightGBM, and the default. Repeat for more."
    ),
]


@app.command()
@reading.with_read_options()
def compare(
    read_options: "ReadOptions",
    train: Annotated[str, typer.Argument(help="The log to learn from: a file, folder or glob.")],
    test: Annotated[str, typer.Argument(help="A later log to judge on.")],
    ads: options.AdsFile = None,
    method: Method = None,
    seed: options.Seed = 0,
    force: options.ForceReading = False,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Fit the default model, the paper's variants and their rivals on one log, and judge them on another."""
    from cyp_trainer.evaluation.comparison.methods import chosen_methods
    from cyp_trainer.evaluation.comparison.results import compare as run
    from cyp_trainer.evaluation.report.page import write_report
    from cyp_trainer.reading import read_log

    only = chosen_methods(method or [])
    read_options = replace(read_options, trust_log=read_options.trust_log or force)
    with progress_bar() as progress:
        progress("Reading", 0)
        log, described = reading.log_and_ads([train], ads, read_options)
        read_options = read_options.for_columns(log.lists.schema, log.source["columns"])
        events = _events(train, log, read_options) if not only or "TCM" in only else None
        later = read_log(test, read_options)
        reading.notice_missing_ads(later, described, ads, read_options)
        comparison = run(log, later, described, events, seed, progress, only)
    if as_json:
        print(json.dumps(comparison.to_json(), indent=2))
    else:
        print(*comparison.summary(), *comparison.tables(), sep="\n\n")
    if report:
        write_report(comparison.report(), report)


def _events(path: str, log: "ClickLog", how: "ReadOptions") -> "Events | Unsupported | None":
    from cyp_trainer.reading import read_events
    from cyp_trainer.rivals import Unsupported

    if "click_time" not in log.source["columns"]:
        return None
    if log.impressions.sum() > MAX_EVENTS:
        return Unsupported(f"it reads at most {MAX_EVENTS:,} impressions; shorten the log with --since")
    try:
        return read_events(path, how.again())
    except CypError as error:
        return Unsupported(str(error))
