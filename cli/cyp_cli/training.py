"""What the commands that train share: a progress bar, and the summary of a model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import TYPE_CHECKING, Any

from cyp_cli.wording import counted
from cyp_model.times import HOUR

if TYPE_CHECKING:
    from cyp_trainer.progress import Progress

LEAST_WORTH = 0.00005
PRINT_SECONDS = 30  # between the lines of one stage, where there is no terminal for a bar


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)
        printed: dict[str, float] = {}  # when each stage last was

        def update(stage: str, done: float) -> None:
            bar.update(task, description=stage, completed=done)
            if not console.is_terminal and time.monotonic() > printed.get(stage, -inf) + PRINT_SECONDS:
                console.print(f"{stage} {done:.0%}" if stage in printed else stage, highlight=False)
                printed[stage] = time.monotonic()

        yield update


def summary_lines(manifest: dict[str, Any]) -> Iterator[str]:
    from cyp_trainer.reading.parsing.joining import join_lines

    data = manifest["data"]
    mended = manifest["mended"]
    quality = manifest["quality"]
    names = ("impressions", "clicks", "lists", "queries", "ads")
    counts = ", ".join(counted(data[name], name) for name in names)
    yield f"Data      {counts}"
    if data.get("sample_share", 1) < 1:
        yield f"Sampled   {data['sample_share']:.1%} of it for the checks and the held-out figures"
    if data.get("ignored_columns"):
        yield f"Ignored   columns {', '.join(data['ignored_columns'])}"
    if data.get("ignored_ad_columns"):
        yield f"Ignored   columns of the ads file {', '.join(data['ignored_ad_columns'])}"
    yield from (f"Joined    {line}" for line in join_lines(data))
    if data.get("cut_slots"):
        yield f"Cut       {counted(data['cut_slots'], 'shown ads')}, from the ends of long lists"
    for name in ("repeated_events", "capped_clicks", "capped_conversions"):
        if data.get(name):
            yield f"Mended    {counted(data[name], name.replace('_', ' '))}"
    for cause, count in data.get("skipped_rows", {}).items():
        yield f"Skipped   {counted(count, 'rows')}: {cause}"
    if mended["misdated_impressions"]:
        misdated = counted(mended["misdated_impressions"], "impressions")
        yield f"Undated   {misdated}, dated past the log's true end"
    if mended["outages"]:
        yield f"Left out  {mended['left_out_impressions']:,} impressions, in and around these hours:"
        yield from (f"          {outage}" for outage in mended["outages"])
    for day, level in manifest.get("unusual_days", {}).items():
        yield f"Unusual   {day} had {level:.2f} times the usual click rate, which is not expected to last"
    yield from _feature_lines(manifest.get("features", []))
    if "conversions" in data:
        yield from _conversion_lines(manifest.get("conversions"))
    if quality is None:
        yield "Held out  nothing, because the log has too few lists"
        return
    yield (
        f"Held out  {quality['held_out_lists']:,} lists: log loss {quality['log_loss']['value']:.4g}, a gain "
        f"of {_figure(quality['log_loss_gain'])} over position alone"
    )
    yield f"          RMSE {_figure(quality['rmse'])}, against {quality['baseline_rmse']['value']:.3g}"
    yield f"          predicted / observed clicks {_figure(quality['calibration'])}"


def _feature_lines(features: list[dict[str, Any]]) -> Iterator[str]:
    """The most useful first."""
    if features:
        yield "Features  each with how much the held-out log loss rises without it"
    width = max((len(feature["name"]) for feature in features), default=0)
    for feature in sorted(features, key=lambda feature: -(feature["worth"] or 0)):
        worth = feature["worth"]
        rise = "unmeasured" if worth is None else f"{worth:.2%}" if worth >= LEAST_WORTH else "nothing"
        missing = f", {feature['missing_share']:.0%} missing" if feature["missing_share"] >= 0.005 else ""
        about = f"{feature['kind']}, by {feature['level']}{missing}"
        yield f"          {feature['name']:<{width}} {rise:>8}  {about}"


def _conversion_lines(fitted: dict[str, Any] | None) -> Iterator[str]:
    if not fitted:
        yield "Converted no click, so the model predicts no conversions"
        return
    yield f"Converted {fitted['count']:,} clicks, a rate of {fitted['rate']:.3g}{_errors('log loss', fitted)}"
    if fitted["delays"]:
        yield (
            f"          half within {fitted['median_delay_seconds'] / HOUR:.3g} hours; "
            f"clicks too recent to count as failures: {fitted['open_clicks']:,}"
        )
    else:
        unwatched = (
            f", but for {fitted['open_clicks']:,} outside their period" if fitted["open_clicks"] else ""
        )
        yield f"          with no delays in conversion_time, all other clicks count as failures{unwatched}"
    value = fitted["value"]
    if value:
        capped = f", with {value['outliers']:,} outliers capped" if value["outliers"] else ""
        yield f"Value     {value['mean']:.4g} a conversion{capped}{_errors('mean error', value)}"


def _errors(measure: str, fitted: dict[str, Any]) -> str:
    held = fitted["held_out"]
    if not held:
        return ""
    return f"; held-out {measure} {held['error']:.4g}, against {held['baseline_error']:.4g} by the mean alone"


def _figure(estimate: dict[str, float | None]) -> str:
    if estimate["value"] is None:
        return "undefined"
    form = "{value:.3g}" if estimate["low"] is None else "{value:.3g} (95%: {low:.3g} to {high:.3g})"
    return form.format_map(estimate)
