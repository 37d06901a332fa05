"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

DEFAULT_STORE = "./cyp-store"
DEFAULT_NAME = "default"

Store = Annotated[str, typer.Option("--store", envvar="CYP_STORE", help="A Redis URL, or a folder.")]
Name = Annotated[
    str, typer.Option("--name", envvar="CYP_MODEL_NAME", help="Keeps models apart in one store.")
]
Version = Annotated[
    str | None, typer.Option("--model", metavar="VERSION", help="Use this version, not the active one.")
]
Logs = Annotated[list[str], typer.Argument(metavar="LOG...", help="Click logs: files, folders or globs.")]
AdsFile = Annotated[str | None, typer.Option("--ads", metavar="FILE", help="The ads' text and advertisers.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
ForceReading = Annotated[bool, typer.Option("--force", help="Read a log even if it looks implausible.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, typer.Option("--report", metavar="FILE.html", help="Also write a report.")]
Engine = Annotated[Literal["duckdb", "spark"], typer.Option(help="Where the work runs.")]
Master = Annotated[str | None, typer.Option(help="Spark's master, unless spark-submit sets it.")]
