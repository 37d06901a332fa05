import json
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from cyp_cli import options, reading
from cyp_model.errors import CypError

if TYPE_CHECKING:
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()

Baseline = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Today's predicted click rate for each shown ad.")
]
CandidateShare = Annotated[
    float | None, typer.Option(help="The share that an A/B test meant to keep out of its control arm.")
]
Replay = Annotated[int, typer.Option(min=1, help="The most logged requests to put to the model again.")]


@app.command()
@reading.with_read_options()
def evaluate(
    read_options: "ReadOptions",
    logs: options.Logs,
    ads_file: options.AdsFile = None,
    baseline: Baseline = None,
    candidate_share: CandidateShare = None,
    replay: Replay = 100_000,
    force: options.ForceReading = False,
    as_json: options.Json = False,
    report: options.Report = None,
    store: options.Store = options.DEFAULT_STORE,
    name: options.Name = options.DEFAULT_NAME,
    version: options.Version = None,
) -> None:
    """Say whether the active model beats what runs today, from a later log.

    A log with several arms also gives an A/B result, and one with propensities what the model would have
    earned.
    """
    from cyp_model import Ranker
    from cyp_model.stores import open_store
    from cyp_trainer.evaluation import presentation
    from cyp_trainer.evaluation.assessment import assess
    from cyp_trainer.evaluation.judged_log import read_judged_log

    if candidate_share is not None and not 0 < candidate_share < 1:
        raise CypError(f"--candidate-share cannot be {candidate_share:g}. Write it like 0.1 for 10%.")
    ranker = Ranker(open_store(store, name).load(version), warm_options=False)
    read_options = replace(read_options.for_model(ranker.model), trust_log=read_options.trust_log or force)
    log, baseline, events = read_judged_log(logs, read_options, baseline)
    ads = reading.ads_for(log, ads_file, read_options)
    result = assess(ranker, log, ads, baseline, events, candidate_share, replay)

    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if as_json:
        print(json.dumps(presentation.to_json(result), indent=2))
    else:
        print(*presentation.summary(result), *presentation.tables(result), sep="\n\n")
    if report:
        from cyp_trainer import s3
        from cyp_trainer.evaluation.report.page import write_report

        write_report(presentation.report(result), report)
        print(f"Wrote {s3.name_of(report)}", file=sys.stderr)
