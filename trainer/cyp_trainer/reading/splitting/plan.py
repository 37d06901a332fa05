"""Decides which part each list goes to, and whether it is in the sample. Only the list's own content counts.

A log comes here in *shares*: tables of lists, each of them a random part of the log, with whole requests.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.kernels.hashing import mix_all
from cyp_model.lists import NO_TIME
from cyp_trainer.large_log import BUSY_USER_SHARE, count_parts, user_column
from cyp_trainer.reading.grouping.requests import PERIOD
from cyp_trainer.reading.loading.logs import PART, ignore, to_log
from cyp_trainer.reading.options import ReadOptions
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.splitting.spool import united
from cyp_trainer.reading.workspace import identifier, identifiers

CELLS_IN_MEMORY = 24_000_000  # A slot counts as four, and one more for each of its own values.
MAX_ADS = 1_000_000  # Past these, the least shown count as unknown, unless the ads file has them.
SLOTS_TO_FIND_USERS = 300_000
LEAST_BUSY = 3  # lists of the first share


def slots_in_memory(survey: Survey, options: ReadOptions) -> int:
    return CELLS_IN_MEMORY // (4 + len(survey.slot_values(options)))


class Drawn(NamedTuple):
    """What is kept in memory of some shares."""

    sample: pa.Table  # with `part`
    clicked: pa.Table  # a larger sample of the lists with a click, if conversions are wanted
    ads: pa.Table  # ad_id, and its number of slots
    deepest: int

    def plus(self, other: "Drawn") -> "Drawn":
        ads = united([self.ads, other.ads]).group_by("ad_id").aggregate([("slots", "sum")])
        ads = ads.rename_columns({"slots_sum": "slots"})
        if len(ads) > MAX_ADS:
            ads = ads.take(
                pc.select_k_unstable(ads, MAX_ADS, [("slots", "descending"), ("ad_id", "ascending")])
            )
        return Drawn(
            pa.concat_tables([self.sample, other.sample], promote_options="permissive"),
            pa.concat_tables([self.clicked, other.clicked], promote_options="permissive"),
            ads,
            max(self.deepest, other.deepest),
        )


@dataclass(frozen=True)
class SplitPlan:
    parts: int
    periods: np.ndarray  # those of the first share, sorted
    shares_before: np.ndarray  # (periods + 1,): of the lists, that come before each
    sample_share: float
    clicked_share: float
    user: str | None  # the column whose lists are sampled together
    busy_users: np.ndarray  # the hashes of its values that are not

    @classmethod
    def of(
        cls, first: pa.Table, shares: int, at_once: int, survey: Survey, options: ReadOptions
    ) -> "SplitPlan":
        """From the first of so many shares."""
        depth = pc.list_value_length(first["ads"]).to_numpy()
        room = slots_in_memory(survey, options) / shares
        sample_share = min(room / max(depth.sum(), 1), 1)
        clicked_share = min(room / max(depth @ _is_clicked(first), 1), 1) if options.conversions else 0
        periods, counts = np.unique(_periods(first), return_counts=True)
        shares_before = np.append(0, np.cumsum(counts)) / max(len(first), 1)

        some = first.filter(_fractions(list_hashes(first)) * depth.sum() < SLOTS_TO_FIND_USERS)
        user = None
        if len(some) and options.logged_features:
            user = user_column(to_log(some, survey, {}, replace(options, warn=ignore)))
        busy_users = np.empty(0, np.uint64)
        if user:
            users, counts = np.unique(_user_hashes(first, user), return_counts=True)
            busy_users = users[counts >= max(BUSY_USER_SHARE * sample_share * len(first), LEAST_BUSY)]
        parts = count_parts(depth.sum() * shares, at_once)
        return cls(parts, periods, shares_before, sample_share, clicked_share, user, busy_users)

    def split(self, share: pa.Table) -> tuple[pa.Table, np.ndarray, Drawn]:
        """Its lists without their ids, the part of each, and what is kept in memory."""
        hashes = list_hashes(share)
        periods = _periods(share)
        start = self.shares_before[np.searchsorted(self.periods, periods)]
        end = self.shares_before[np.searchsorted(self.periods, periods, "right")]
        place = start + (end - start) * _fractions(hashes)
        part = np.minimum(place * self.parts, self.parts - 1).astype(np.int64)

        draws = _fractions(mix_all(hashes))
        if self.user:
            users = _user_hashes(share, self.user)
            draws = np.where(np.isin(users, self.busy_users), draws, _fractions(users))
        lists = share.drop_columns("request_id")
        ads = pc.value_counts(pc.list_flatten(lists["ads"]))
        drawn = Drawn(
            sample=lists.append_column(PART, pa.array(part)).filter(draws < self.sample_share),
            clicked=lists.filter((draws < self.clicked_share) & _is_clicked(lists)),
            ads=pa.table({"ad_id": ads.field("values"), "slots": ads.field("counts")}),
            deepest=pc.max(pc.list_value_length(lists["ads"])).as_py() or 0,
        )
        return lists, part, drawn


def list_hashes(lists: pa.Table) -> np.ndarray:
    """uint64 (lists,), from a request's id and time, or else from the whole row."""
    if not lists["request_id"].null_count:
        return _hashes(lists, "hash(request_id::VARCHAR, time)")
    whole_row = f"hash({identifiers(sorted(lists.column_names))})"
    return _hashes(lists, f"if(request_id IS NULL, {whole_row}, hash(request_id::VARCHAR, time))")


def _user_hashes(lists: pa.Table, user: str) -> np.ndarray:
    return _hashes(lists, f"hash(list_max({identifier(user)})::VARCHAR)")


def _hashes(lists: pa.Table, sql: str) -> np.ndarray:
    with duckdb.connect(config={"threads": 1}) as database:
        return mix_all(database.from_arrow(lists).select(sql).to_arrow_table()[0].to_numpy())


def _fractions(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(11)) / 2.0**53


def _periods(lists: pa.Table) -> np.ndarray:
    return pc.divide(lists["time"], PERIOD).fill_null(NO_TIME).to_numpy()


def _is_clicked(lists: pa.Table) -> np.ndarray:
    clicks = lists["clicks"].combine_chunks()
    return np.bincount(clicks.value_parent_indices(), clicks.flatten(), len(lists)) > 0
