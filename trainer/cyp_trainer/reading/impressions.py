# ruff: noqa: E501
"""Rows that share a request_id become one impression; impressions are summed by list."""

from collections.abc import Collection

from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import PERIOD_SECONDS
from cyp_trainer.reading import faults
from cyp_trainer.reading.columns import CONTEXT
from cyp_trainer.reading.rows import Rows
from cyp_trainer.reading.tables import File
from cyp_trainer.reading.times import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace

KEYS = ", ".join(("query", *CONTEXT))


def gather(work: Workspace, files: list[File], rows: Rows, extras: Collection[str] = ()) -> None:
    """Makes `impressions`: time, query, context, ads, clicks (by slot, or one total), impressions."""
    for shape, sql in rows.views.items():
        work.run(f"CREATE VIEW {shape} AS {sql}")
        count, bad = work.one(f"SELECT count(*), count(fault) FROM {shape}")
        work.counts["rows"] += count
        if bad:
            faults.report(
                work,
                files,
                f"SELECT *, to_json({shape})::VARCHAR AS content FROM {shape} WHERE fault IS NOT NULL",
            )
    parts = []
    others = [name for name in extras if name != "click_time"]
    timed = "click_time" in extras
    if "per_list" in rows.views:
        parts.append(f"""SELECT request_id::VARCHAR AS request_id, time, {KEYS}, ads, clicks, impressions, file, record
            {"".join(", " + n for n in others)} {", list_transform(ads, lambda ad: NULL::BIGINT) AS click_time" * timed}
            FROM per_list WHERE fault IS NULL""")
    if "per_ad" in rows.views:
        parts.append(
            f"""SELECT request_id::VARCHAR, min(time) AS time, {", ".join(f"max({n}) AS {n}" for n in ("query", *CONTEXT))},
            list(ad_id ORDER BY position) AS ads, list(clicks ORDER BY position) AS clicks, 1 AS impressions, min(file) AS file, min(record) AS record
            {"".join(f", max({n}) AS {n}" for n in others)} {", list(click_time ORDER BY position) AS click_time" * timed}
            FROM per_ad WHERE fault IS NULL GROUP BY request_id""".replace(
                "::VARCHAR,", "::VARCHAR AS request_id,"
            )
        )
    since, until = work.options.since, work.options.until
    window = f"{'true' if since is None else f'time >= {since * MICROSECONDS}'} AND {'true' if until is None else f'time < {until * MICROSECONDS}'}"
    work.run(f"CREATE TABLE impressions AS FROM ({' UNION ALL '.join(parts)}) WHERE {window}")


def summed() -> str:
    period = PERIOD_SECONDS * MICROSECONDS
    slots = ", ".join(
        f"sum(least(coalesce(clicks[{n}], 0), impressions * (CASE WHEN len(clicks) = 1 THEN len(ads) ELSE 1 END)))::BIGINT"
        for n in range(1, MAX_DEPTH + 1)
    )
    return f"""SELECT time // {period} * {period} AS time, {KEYS}, ads, [{slots}][:len(clicks)] AS clicks, sum(impressions)::BIGINT AS impressions, max(time) AS latest
        FROM impressions GROUP BY time // {period}, {KEYS}, ads, len(clicks) HAVING sum(impressions) > 0"""
