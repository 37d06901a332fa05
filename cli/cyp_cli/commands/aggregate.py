"""`cyp aggregate`."""

import json
import re
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote, urlsplit

import typer

from cyp_cli import options, reading
from cyp_cli.wording import counted
from cyp_model.errors import CypError

if TYPE_CHECKING:
    from cyp_trainer.reading import ReadOptions

app = typer.Typer()


@app.command()
@reading.with_read_options()
def aggregate(
    read_options: "ReadOptions",
    logs: options.Logs,
    out: Annotated[
        str, typer.Option("--out", "-o", help="A folder with a file for each day, or one .parquet file.")
    ] = "cyp-days",
    engine: options.Engine = "duckdb",
    master: options.Master = None,
    replace: Annotated[
        list[str] | None,
        typer.Option(metavar="DAY", help="Drop what is stored for this day first. Repeat for more."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the one day that the logs are of.")] = False,
    add: Annotated[
        bool, typer.Option("--add", help="Add the logs even if they may correct or repeat what is stored.")
    ] = False,
    drop_feature: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Keep no more of a feature that the folder has.")
    ] = None,
    late_hours: Annotated[int | None, typer.Option(hidden=True)] = None,
    as_json: options.Json = False,
) -> None:
    """Sum large logs into compact Parquet for `cyp train`. A folder counts each request once."""
    from cyp_trainer import aggregation
    from cyp_trainer.aggregation.spark import open_spark

    if late_hours is not None:
        reading.warn("--late-hours has no effect, as a folder now keeps every request. Leave it out.")
    path = _output_path(out)
    with open_spark(master) if engine == "spark" else nullcontext() as spark:
        summary = aggregation.aggregate(
            logs, path, read_options, spark, replace or [], force, add, drop_feature or []
        )
    if as_json:
        print(json.dumps(asdict(summary)))
        return
    for line in summary.remarks():
        reading.warn(line)
    for file in summary.files:
        counts = ", ".join(counted(getattr(file, name), name) for name in ("lists", "impressions", "clicks"))
        print(f"{file.path}: {counts}")


def _output_path(out: str) -> Path:
    if out.startswith("s3://") or not re.match(r"[A-Za-z][\w+.-]*:/", out):
        return Path(out)
    url = urlsplit(out, allow_fragments=False)
    if url.scheme != "file" or url.netloc not in ("", "localhost") or url.query:
        raise CypError(f"--out {out} is not on this machine's file system. Give a path, or an s3:// URL.")
    return Path(unquote(url.path))
