import json
import sys
from typing import TYPE_CHECKING

import typer

from cyp_cli import reading
from cyp_cli.options import DEFAULT_NAME, DEFAULT_STORE, AdsFile, Json, Logs, Name, Report, Store, Version

if TYPE_CHECKING:
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()


@app.command()
@reading.with_read_options()
def evaluate(
    read_options: "ReadOptions",
    logs: Logs,
    ads_file: AdsFile = None,
    as_json: Json = False,
    report: Report = None,
    store: Store = DEFAULT_STORE,
    name: Name = DEFAULT_NAME,
    version: Version = None,
) -> None:
    """Judge the active model on a later log.

    Where the log has propensities and candidates, also estimate what the model would have earned.
    """
    from cyp_model import Ranker
    from cyp_model.stores import open_store
    from cyp_trainer.evaluation.assessment import assess
    from cyp_trainer.reading import read_events, read_log

    ranker = Ranker(open_store(store, name).load(version), warm_options=False)
    read_options = read_options.for_model(ranker.model)
    log = read_log(logs, read_options)
    events = None
    if "propensity" in log.source["columns"] and log.impressions.sum() <= log.source["rows"]:
        events = read_events(logs, read_options.again())
    ads = reading.ads_for(log, ads_file, read_options)
    result = assess(ranker, log, ads, events)

    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if as_json:
        print(json.dumps(result.to_json(), indent=2))
    else:
        print(result.summary(), *result.tables(), sep="\n\n")
    if report:
        from cyp_trainer.evaluation.report import page

        manifest = ranker.model.manifest
        contents = page.Report(
            f"Evaluation of model {ranker.version}",
            [result.summary(), *result.warnings],
            result.tables(wide=True),
            result.log,
            result.scores,
            ads,
            {"Training": manifest.get("learning_curve", [])},
            manifest.get("omega"),
            manifest.get("topics", []),
        )
        page.write_report(contents, report)
        print(f"Wrote {report}", file=sys.stderr)
