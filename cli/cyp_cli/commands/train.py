import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cyp_cli import model_options, options, reading
from cyp_cli.training import progress_bar, summary_lines
from cyp_model.errors import ModelError
from cyp_model.limits import MAX_DEPTH

if TYPE_CHECKING:
    from cyp_model.stores import Store
    from cyp_trainer.clicklog import ClickLog
    from cyp_trainer.gate import Gate
    from cyp_trainer.large_log import LargeLog
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()

MAX_SKIPPED_SHARE = 0.05  # of a log's rows

Force = Annotated[bool, typer.Option("--force", help="Publish a model that would be refused.")]
Activate = Annotated[bool, typer.Option(help="With --no-activate, publish the model as the candidate.")]


@app.command()
@reading.with_read_options()
def train(
    read_options: "ReadOptions",
    logs: options.Logs,
    ads: options.AdsFile = None,
    preset: model_options.Preset = None,
    max_depth: model_options.MaxDepth = None,
    with_: model_options.With = None,
    without: model_options.Without = None,
    loss: model_options.Loss = None,
    parts: model_options.Parts = None,
    penalty: model_options.Penalty = None,
    topics: model_options.Topics = None,
    ctr_regularisation: model_options.CtrRegularisation = None,
    rank: model_options.Rank = None,
    epochs: model_options.Epochs = None,
    seed: options.Seed = 0,
    engine: options.Engine = "duckdb",
    master: options.Master = None,
    force: Force = False,
    activate: Activate = True,
    as_json: options.Json = False,
    store: options.Store = options.DEFAULT_STORE,
    name: options.Name = options.DEFAULT_NAME,
) -> None:
    """Fit a model to click logs, and publish it. Exits with 3 if it is refused."""
    from cyp_model.stores import open_store
    from cyp_trainer.aggregation.spark import open_spark
    from cyp_trainer.large_log import sample_of
    from cyp_trainer.reading import open_log_and_ads, read_log_and_ads
    from cyp_trainer.streaming.spark import read_on_spark
    from cyp_trainer.train import can_stream
    from cyp_trainer.train import train as fit

    settings = model_options.model_settings(
        preset,
        seed,
        max_depth,
        with_ or [],
        without or [],
        loss=loss,
        parts=parts,
        penalty=penalty,
        topics=topics,
        ctr_regularisation=ctr_regularisation,
        rank=rank,
        epochs=epochs,
    )
    read_options = replace(
        read_options, trust_log=read_options.trust_log or force, max_depth=max_depth or MAX_DEPTH
    )
    models = open_store(store, name)
    gate = _gate(models, enforced=activate and not force)
    with progress_bar() as progress, ExitStack() as stack:
        progress("Reading", 0)
        log: ClickLog | LargeLog
        if engine == "spark":
            log, described = read_on_spark(stack.enter_context(open_spark(master)), logs, ads, read_options)
        elif can_stream(settings):
            log, described = stack.enter_context(open_log_and_ads(logs, ads, read_options, progress))
        else:
            log, described = read_log_and_ads(logs, ads, read_options)
        reading.check_read(sample_of(log), described, ads, read_options)
        if not force:
            _refuse_many_skipped(sample_of(log), read_options)
        model = fit(log, described, settings, gate, progress)
    published = models.publish(model, activate)

    if as_json:
        result = {**published._asdict(), "notes": gate.notes, "objections": gate.objections, **model.summary}
        print(json.dumps(result, indent=2))
        return
    print(*summary_lines(model.manifest), sep="\n")
    for note in gate.notes:
        print(f"Rollout   {note}")
    for objection in gate.objections:
        print(f"Warning   {objection}")
    role = "active" if published.active else f"the candidate, because {published.reason}"
    print(f"Published {published.version} to {models.location}; it is {role}")


def _refuse_many_skipped(log: "ClickLog", read_options: "ReadOptions") -> None:
    """Bad rows are seldom a fair sample, so the rest of the log would mislead."""
    from cyp_trainer.gate import Refused

    causes = log.source["skipped_rows"]
    skipped = sum(causes.values())
    if skipped > MAX_SKIPPED_SHARE * log.source["rows"]:
        raise Refused(
            f"Not published: {skipped:,} of the log's {log.source['rows']:,} rows were skipped, most often "
            f"because {max(causes, key=causes.get)}. "
            f"Mend those in {read_options.bad_rows_file}, or pass --force."
        )


def _gate(models: "Store", enforced: bool) -> "Gate":
    from cyp_model import Ranker
    from cyp_model.stores import StoreError
    from cyp_trainer.gate import Gate

    try:
        active = models.load_active()
        return Gate(
            Ranker(active, warm_options=False) if active else None, enforced, _earlier_manifests(models)
        )
    except (ModelError, StoreError) as error:
        if enforced and not isinstance(error, ModelError):  # The store may mend, and then the gate must run.
            raise
        print(f"Not comparing with the active model: {error}", file=sys.stderr)
        return Gate(None, enforced)


def _earlier_manifests(models: "Store") -> Iterator[dict[str, Any]]:
    for version in reversed(models.state().history):
        with suppress(ModelError):
            yield models.load(version).manifest
