"""The rows that have a request_id, in either shape, as a row for each shown ad."""

from collections.abc import Collection

from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH, MAX_POSITION
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, identifier

IS_SINGLE = "request_id IS NOT NULL AND impressions = 1"  # a list row that belongs to a request
MAX_PLACES = 62  # A mask has a bit for each, one for a position out of range, and a sign.
POSITION_BITS = 10
RECORD_BITS = 33
# It rises in the order of the input, and its lowest bits are free for a position.
INPUT_ROW = f"((file::BIGINT << {RECORD_BITS}) + record) << {POSITION_BITS}"


class SlotView:
    """Makes the view `slots`. An empty list is one row with no position.

    `page_position` is the place on the page, from 1. `position` picks a request's field, and goes up to
    `depth`. They are the same, but for long pages, where `position` is a rank among those that the id has.
    """

    def __init__(self, work: Workspace, survey: Survey, extras: Collection[str]) -> None:
        self.work = work
        self.survey = survey
        # A feature's name may be any text, so the view's columns go by numbers.
        self.values = {f"value_{n}": name for n, name in enumerate(survey.slot_values(work.options))}
        context = [column for column in DEFAULT_SCHEMA.at("request") if column.name in survey.columns]
        setting = [Column("query", "request"), *context]
        self.setting = {f"setting_{n}": column for n, column in enumerate(setting)}
        self.is_ranked = survey.last_position > MAX_DEPTH
        slots = self._of_both_shapes(extras)
        if self.is_ranked:
            self.depth = self._rank(slots)
        else:
            self.depth = survey.last_position
            work.run(f"CREATE OR REPLACE VIEW slots AS SELECT *, page_position AS position FROM ({slots})")

    @property
    def top(self) -> int:
        """The highest place on the page that a row per ad has."""
        shift = self.survey.first_position - 1
        places = range(1, MAX_POSITION + 1)
        return next((place for place in places if self.survey.counts[f"per_ad {place + shift}"]), 1)

    def _of_both_shapes(self, extras: Collection[str]) -> str:
        shared = sorted({"request_id", "time", "file", "record", "fault", *extras} - {"input_rows"})
        renamed = [f"{identifier(column.name)} AS {name}" for name, column in self.setting.items()]
        picked = ", ".join([*shared, *renamed, f"{INPUT_ROW} AS input_order"])

        def values(item: str) -> str:
            return "".join(f", {identifier(theirs)}{item} AS {name}" for name, theirs in self.values.items())

        per_ad = f"""
            SELECT {picked}, {self.survey.page_position} AS page_position, ad_id, clicks,
                NULL::BIGINT AS total, NULL::UBIGINT AS list, NULL::BIGINT AS depth {values("")}
            FROM per_ad
        """
        per_list = f"""
            SELECT {picked}, if(len(ads) > 0, coalesce(positions[position], position), NULL) AS page_position,
                ads[position] AS ad_id, if(len(clicks) = len(ads), clicks[position], 0) AS clicks,
                if(len(clicks) < len(ads), clicks[1], NULL) AS total,
                hash(ads, nullif(positions[-1], len(ads))) AS list, depth {values("[position]")}
            FROM (SELECT *, unnest(range(1, greatest(len(ads), 1) + 1)) AS position FROM per_list)
            WHERE {IS_SINGLE}
        """
        by_shape = {"per_ad": per_ad, "per_list": per_list}
        return " UNION ALL ".join(by_shape[shape] for shape in sorted(self.survey.shapes))

    def _rank(self, slots: str) -> int:
        """Makes the view with ranks, and returns the greatest. Slots past `MAX_PLACES` are cut."""
        work = self.work
        rank = "dense_rank() OVER (PARTITION BY request_id ORDER BY nullif(page_position, 0))"
        is_cut = f"position > {MAX_PLACES}"
        work.run(f"""
            CREATE OR REPLACE TABLE ranked AS
            SELECT *, if(page_position > 0, {rank}, page_position) AS position FROM ({slots});
            CREATE OR REPLACE VIEW slots AS FROM ranked WHERE ({is_cut}) IS NOT true
        """)
        deepest, cut = work.one(f"SELECT max(position), count(*) FILTER ({is_cut}) FROM ranked")
        work.counts["cut_slots"] += cut
        crowded = f"ranked SEMI JOIN (FROM ranked WHERE {is_cut}) USING (request_id)"
        has_two_queries = "min(nullif(lower(setting_0), '')) <> max(lower(setting_0))"
        if cut and work.has_rows(f"SELECT 1 FROM {crowded} GROUP BY request_id HAVING {has_two_queries}"):
            raise CypError(
                f"One request_id names several requests, with over {MAX_PLACES} positions among them. "
                "Make the ids unique, as by adding the date."
            )
        return min(deepest or 1, MAX_PLACES)
