"""`cyp aggregate`."""

import json
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cyp_cli import options, reading

if TYPE_CHECKING:
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()


@app.command()
@reading.with_read_options()
def aggregate(
    read_options: "ReadOptions",
    logs: options.Logs,
    out: Annotated[
        Path, typer.Option("--out", "-o", help="A folder with a file for each day, or one .parquet file.")
    ] = Path("cyp-days"),
    engine: Annotated[Literal["duckdb", "spark"], typer.Option(help="Where the work runs.")] = "duckdb",
    master: Annotated[str | None, typer.Option(help="Spark's master, unless spark-submit sets it.")] = None,
    late_hours: Annotated[
        int,
        typer.Option(
            min=1,
            max=24,
            help="How long before midnight an impression may still get a click from a later run. "
            "Fewer hours are quicker.",
        ),
    ] = 24,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a day even with a small part of it.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Sum large logs into compact Parquet for `cyp train`. A day that is read again is replaced."""
    from cyp_trainer import aggregation
    from cyp_trainer.aggregation.spark import open_spark

    with open_spark(master) if engine == "spark" else nullcontext() as spark:
        summary = aggregation.aggregate(logs, out, read_options, spark, late_hours=late_hours, force=force)
    if as_json:
        print(json.dumps(asdict(summary)))
        return
    for line in summary.remarks():
        reading.warn(line)
    for file in summary.files:
        print(f"{file.path}: {file.lists:,} lists, {file.impressions:,} impressions, {file.clicks:,} clicks")
