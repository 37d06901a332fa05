"""The rows of a request become one impression, and equal impressions are counted."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from cyp_model.limits import MAX_POSITION
from cyp_model.lists import PERIOD_SECONDS
from cyp_trainer.reading.bad_rows import Checks, first_fault
from cyp_trainer.reading.grouping import carrying, reused_ids
from cyp_trainer.reading.grouping.packing import Packing
from cyp_trainer.reading.grouping.showings import make_showings
from cyp_trainer.reading.grouping.slots import SlotView
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.values import MICROSECONDS
from cyp_trainer.reading.workspace import Workspace, identifier

PERIOD = PERIOD_SECONDS * MICROSECONDS
STRAY_CLICK = "the request has only clicks, and lacks the rows above them"
MIN_LOW_SHARE = 0.01  # If this many lists begin below the top of the page, a clicked one may too.
IN_DOUBT = "'the id may name several requests'"  # a fault, until `reused_ids` has looked
# Conditions on a request. `shown` and `clicked` have a bit for each position.
HAS_GAP = "shown & (shown + 1) <> 0"
ALL_CLICKED = "(clicked = shown AND shown > 0)"
BY_SLOT = ("click_time", "input_rows")  # the extras that are lists


@dataclass(frozen=True)
class Grouping:
    """`wanted` is an SQL condition on a request's time and last_time."""

    wanted: str = "true"
    keeps_ids: bool = False  # Then no request is summed with its like.


def group_requests(work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str] = ()) -> str:
    """Makes the table `requests`, and returns SQL that reads it as lists. A bad request has a `fault`.

    An id that names several requests has a `turn` for each, and the table `turns` has a bad one's rows.
    Each of `extras` is a column of the rows, of which a request keeps the least value. But `click_time`
    is kept for each ad, and `input_rows` lists each row's `INPUT_ROW` plus its position.
    """
    requests = Requests(work, survey, grouping, extras)
    gathered = requests.gathered(requests.packing.coded("slots"), "request_id")
    by_id = f"(SELECT *, 0::BIGINT AS turn FROM ({gathered}))"
    work.run(f"CREATE OR REPLACE TABLE requests AS {requests.counted(by_id, requests.is_in_doubt())}")
    work.run("CREATE OR REPLACE TABLE turns (file INTEGER, record BIGINT, turn BIGINT)")
    if work.has_rows(f"FROM requests WHERE fault = {IN_DOUBT}"):
        requests.settle_doubts()
    requests.settle_stray_clicks()
    return requests.decoded()


class Requests:
    """Builds the SQL. What a request has besides its packed fields, it *carries*."""

    def __init__(self, work: Workspace, survey: Survey, grouping: Grouping, extras: Collection[str]) -> None:
        self.work = work
        self.survey = survey
        self.extras = extras
        self.slots = SlotView(work, survey, extras)
        self.packing = Packing(self.slots)
        self.has_lists = bool(self.slots.values) or self.slots.is_ranked
        self.has_depth = "depth" in survey.columns and "per_list" in survey.shapes
        self.grouping = replace(grouping, keeps_ids=grouping.keeps_ids or self.has_lists or self.has_depth)
        self.top = "top" if self.slots.is_ranked else "bit_count(xor(shown, shown - 1))"  # on the page
        self.carried = self._carried()

    def _carried(self) -> dict[str, str]:
        """Aggregates over a request's slots, by name."""
        carried = {name: f"min({name})" for name in self.extras if name not in BY_SLOT}
        if "input_rows" in self.extras:
            carried["input_rows"] = f"list(input_order + least(page_position, {MAX_POSITION + 1}))"
        if "click_time" in self.extras:
            for n in self.packing.positions:
                carried[f"click_time_{n}"] = f"min(if(position = {n}, click_time, NULL))"
        if self.has_depth:
            carried["depth"] = "max(depth)"
        if self.slots.is_ranked:
            carried["top"] = "min(page_position)"
        return carried

    def gathered(self, coded_slots: str, keys: str, only_fields: bool = False) -> str:
        """A row for each value of `keys`, with its fields and all that it carries."""
        named = self.packing.words if only_fields else self.packing.words | self.carried
        if self.has_lists and not only_fields:
            named = named | carrying.aggregates(self.slots.values)
        aggregates = ", ".join(f"{sql} AS {name}" for name, sql in named.items())
        # Every aggregate costs time and memory, so those that cannot matter are left out.
        total = "max(total)" if "per_list" in self.survey.shapes else "NULL::BIGINT"
        has_bad_row = "bool_or(fault IS NOT NULL)" if self.survey.counts["bad_rows"] else "false"
        return f"""
            SELECT *, {self.packing.unpacked} FROM (
                SELECT {keys}, min(time) AS time, max(time) AS last_time, count(*) AS rows, {total} AS total,
                    {aggregates}, if({has_bad_row}, 'another row of the request is bad', NULL) AS fault
                FROM {coded_slots} GROUP BY {keys})
        """

    def counted(self, gathered: str, is_in_doubt: str = "false") -> str:
        """The wanted requests, checked. Equal good ones of a period come as one row, unless they keep ids."""
        grouping = self.grouping
        fault = f"if({is_in_doubt}, {IN_DOUBT}, {first_fault(self._checks())})"
        checked = f"FROM (SELECT * REPLACE ({fault} AS fault) FROM {gathered})"
        checked += f" WHERE {grouping.wanted} OR fault IS NOT NULL"
        if grouping.keeps_ids:
            return f"SELECT * RENAME (request_id AS kept_id), 1::BIGINT AS impressions {checked}"
        words = ", ".join(self.packing.words)
        carried = "".join(f", min({name}) AS {name}" for name in self.carried)
        return f"""
            SELECT *, {self.packing.unpacked} FROM (
                SELECT if(fault IS NULL, NULL, request_id) AS kept_id, if(fault IS NULL, 0, turn) AS turn,
                    fault, {words}, total, rows, max(time) AS time, max(last_time) AS last_time,
                    count(*) AS impressions {carried}
                {checked} GROUP BY 1, 2, fault, time // {PERIOD}, {words}, total, rows)
        """

    def _checks(self) -> Checks:
        outside = "the request has a position outside those of the other requests"
        checks = [
            *self.packing.clashes(),
            (f"shown >= {2**self.slots.depth}", outside),
            (self.packing.has_an_ad_twice(), "an ad is in the list twice"),
        ]
        if "per_ad" in self.survey.shapes:
            checks.append((f"{ALL_CLICKED} AND {self.top} > {self.slots.top}", STRAY_CLICK))
        return checks

    def settle_stray_clicks(self) -> None:
        """A click whose impression was not logged is a bad row, unless lists may begin where it is."""
        is_stray = f"fault = '{STRAY_CLICK}'"
        if not self.work.has_rows(f"FROM requests WHERE {is_stray}"):
            return
        tops = (
            f"SELECT {self.top} AS place, impressions FROM requests WHERE fault IS NULL AND shown > clicked"
        )
        low_share, usual_tops = self.work.one(f"""
            SELECT sum(if(place > {self.slots.top}, impressions, 0)) / sum(impressions), list(DISTINCT place)
            FROM ({tops})
        """)
        if low_share is not None and low_share < MIN_LOW_SHARE:
            is_stray += f" AND {self.top} IN {usual_tops}"
        self.work.run(f"""
            DELETE FROM requests WHERE {is_stray} AND NOT ({self.grouping.wanted});
            UPDATE requests SET fault = NULL WHERE {is_stray}
        """)

    def is_in_doubt(self) -> str:
        """Whether an id's rows are far apart, contradict each other, or outnumber a list and its clicks."""
        signs = [f"last_time - time > {reused_ids.NEAR}", *(clash for clash, _ in self.packing.clashes())]
        clicks = "0" if "per_list" in self.survey.shapes else "bit_count(clicked)"
        signs.append(f"rows > greatest(bit_count(shown), 1) + {clicks}")
        return " OR ".join(signs)

    def settle_doubts(self) -> None:
        """Gathers the ids in doubt again, by turn. They are few in most logs, and this takes sorting."""
        work = self.work
        in_doubt = f"requests WHERE fault = {IN_DOUBT}"
        (ids,) = work.one("SELECT sum(impressions) FROM requests")
        work.run(f"""
            CREATE OR REPLACE TABLE doubted AS FROM slots SEMI JOIN (FROM {in_doubt}) ON request_id = kept_id;
            DELETE FROM {in_doubt}
        """)
        setting_codes = [f"{name}_code" for name in self.packing.setting]
        placed = make_showings(work, self._coded_doubts(), setting_codes, self.slots.top)
        work.run(f"CREATE OR REPLACE VIEW placed AS {placed}")
        showings = self.gathered("placed", "request_id, showing", only_fields=True)
        turns = reused_ids.with_turns(showings, list(self.packing.fields), ids)
        work.run(f"CREATE OR REPLACE TABLE showings AS {turns}")
        slots = """(
            SELECT placed.* REPLACE (real_clicks AS clicks), turn
            FROM placed JOIN showings USING (request_id, showing))
        """
        by_turn = self.gathered(slots, "request_id, turn")
        work.run(f"INSERT INTO requests BY NAME {self.counted(f'({by_turn})')}")
        is_bad = "request_id IN (SELECT kept_id FROM requests WHERE fault IS NOT NULL)"
        work.run(f"INSERT INTO turns SELECT DISTINCT file, record, turn FROM {slots} WHERE {is_bad}")
        reused_ids.count(work)
        work.run("DROP TABLE doubted; DROP TABLE by_time; DROP TABLE showings")

    def _coded_doubts(self) -> str:
        """A conversion's row joins its impression as a click's row does, so for now it counts as one."""
        conversions = [name for name, theirs in self.slots.values.items() if theirs == "conversions"]
        return f"""(
            SELECT * EXCLUDE ({", ".join(["ad_id", *self.packing.setting])})
                REPLACE (greatest({", ".join(["clicks", *conversions])}) AS clicks), clicks AS real_clicks
            FROM {self.packing.coded("doubted", merge_spellings=True)})
        """

    def decoded(self) -> str:
        """The good requests as lists of strings again, summed unless they keep their ids."""
        joins = " ".join(
            f"LEFT JOIN {codes.table} AS {name}_text ON requests.{name} = {name}_text.code"
            for name, codes in self.packing.fields.items()
        )
        has_gaps = self.work.has_rows(f"FROM requests WHERE {HAS_GAP}")
        places = f"list_filter({list(self.packing.positions)}, lambda n: shown >> (n - 1) & 1 = 1)"

        def by_position(column: str) -> str:
            every = f"[{', '.join(map(column.format, self.packing.positions))}]"
            return f"list_select({every}, {places})" if has_gaps else f"{every}[:bit_count(shown)]"

        columns = dict.fromkeys(self.work.setting, "''")
        for name, codes in self.packing.setting.items():
            columns[codes.column.name] = f"coalesce({name}_text.text, '')"
        columns |= {name: name for name in self.extras}
        columns["ads"] = by_position("ad_{}_text.text")
        columns["clicks"] = f"if(list_total IS NULL, {by_position('clicks_{}')}, [list_total])"
        if "click_time" in self.extras:
            columns["click_time"] = by_position("click_time_{}")
        if self.has_depth:
            columns["depth"] = "depth"
        if has_gaps:
            columns["positions"] = f"if({HAS_GAP}, {places}, NULL)::BIGINT[]"
        if self.slots.is_ranked:
            columns["positions"] = carrying.POSITIONS
        columns |= carrying.picked(self.slots.values)
        picked = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
        return f"""
            SELECT kept_id::VARCHAR AS request_id, time, last_time, impressions, {picked}
            FROM ({self._with_clicks()}) AS requests {joins}
        """

    def _with_clicks(self) -> str:
        """The good requests, with the clicks of each field, and `list_total` if only that is known."""
        total = "if(total IS NULL, NULL, least(greatest(total, bit_count(clicked)), bit_count(shown)))"
        counts = {f"clicks_{n}": f"(clicked >> {n - 1} & 1)" for n in self.packing.positions} | {
            "list_total": total
        }
        good = "FROM requests WHERE fault IS NULL"
        if self.grouping.keeps_ids:
            columns = [f"{count}::BIGINT AS {name}" for name, count in counts.items()]
            columns += carrying.picks(self.slots.values) if self.has_lists else []
            return f"SELECT *, {', '.join(columns)} {good}"
        sums = [f"sum({count} * impressions)::BIGINT AS {name}" for name, count in counts.items()]
        sums += [f"min({name}) AS {name}" for name in self.carried]
        keys = ", ".join(["kept_id", "shown", *self.packing.fields])
        return f"""
            SELECT {keys}, max(time) AS time, max(last_time) AS last_time,
                sum(impressions)::BIGINT AS impressions, {", ".join(sums)}
            {good} GROUP BY {keys}, turn, time // {PERIOD}, total IS NULL
        """
