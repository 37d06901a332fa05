"""The market as a Python object: its ads, its logs, and the truth about any list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Context, Lists, Scores
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.simulator.advertisers import make_inventory
from cyp_trainer.simulator.auction import NEW_QUERY_SHARE, Schedule, run_auctions
from cyp_trainer.simulator.occasions import CONTEXTS, EARLIER, LATER, Period, circumstances, draw_occasions
from cyp_trainer.simulator.searches import make_searches
from cyp_trainer.simulator.users import Cascade, Showings, Users

Part = Literal["train", "test"]

MIN_QUERIES, MAX_QUERIES = 10, 600_000
MAX_IMPRESSIONS = 100_000
_ADS_PER_QUERY = 1.58
_LATER_TRAFFIC = 0.44
_FRESH_IMPRESSIONS = 100
_BATCH_IMPRESSIONS = 500_000


class Market:
    """Four weeks to train on, and the two after them to test on.

    `queries` is the number in training, and `impressions` their mean traffic. With `timed`, the logs
    have a row for each period and context; without, a row for each distinct query and list.
    """

    def __init__(
        self,
        queries: int = 2_000,
        seed: int = 0,
        *,
        impressions: int = 600,
        max_depth: int = 4,
        timed: bool = False,
    ) -> None:
        for name, value, low, high in (
            ("queries", queries, MIN_QUERIES, MAX_QUERIES),
            ("impressions", impressions, 1, MAX_IMPRESSIONS),
            ("the maximum depth", max_depth, 1, MAX_DEPTH),
        ):
            if not low <= value <= high:
                raise CypError(f"{name} cannot be {value:,}; choose from {low:,} to {high:,}")
        rng = np.random.default_rng(seed)
        inventory = make_inventory(round(queries * _ADS_PER_QUERY), rng)
        searches = make_searches(round(queries / (1 - NEW_QUERY_SHARE)), inventory, rng)
        self.ads: dict[str, Ad] = inventory.ads
        self.bids: dict[str, float] = dict(zip(self.ads, inventory.bid.tolist(), strict=True))
        self.queries: list[str] = searches.text
        self.traffic: np.ndarray = searches.traffic
        self._seed, self._timed, self._volume = seed, timed, queries * impressions
        self._users = Users(searches, inventory)
        self._ad_ids = list(self.ads)
        self._ad_index = {ad_id: n for n, ad_id in enumerate(self.ads)}
        self._query_index = {query: n for n, query in enumerate(self.queries)}
        self._earlier, self._later, self._fresh = run_auctions(self._users, max_depth, rng)

    @cached_property
    def train(self) -> ClickLog:
        return self._log("train")

    @cached_property
    def test(self) -> ClickLog:
        return self._log("test")

    @cached_property
    def fresh(self) -> ClickLog:
        """Lists of the later period that neither log has, as if each had been given a short trial."""
        return self.show(self._lists(self._fresh), _FRESH_IMPRESSIONS, np.random.default_rng([self._seed, 3]))

    @cached_property
    def train_ads(self) -> dict[str, Ad]:
        """The ads that the training log shows."""
        return {ad_id: self.ads[ad_id] for ad_id in self._lists(self._earlier).ad_ids}

    def pool(self, query: str) -> list[str]:
        """The ads that are eligible for a query in the later period."""
        pool = self._users.searches.pool[_look_up(self._query_index, [normalise(query)])[0]]
        return [self._ad_ids[ad] for ad in self._users.inventory.successor[pool]]

    def lists(self, rows: Sequence[tuple[str, Sequence[str]]]) -> Lists:
        """From pairs of a query and its ad ids."""
        ads = np.full((len(rows), MAX_DEPTH), -1)
        for row, (_, ids) in zip(ads, rows, strict=True):
            row[: len(ids)] = _look_up(self._ad_index, ids)
        query = _look_up(self._query_index, [normalise(query) for query, _ in rows])
        return self._lists(Schedule(query, ads, np.ones(len(rows))))

    def truth(self, lists: Lists) -> Scores:
        """The true click rates. A list with no time is shown in the middle of the later period."""
        rates = self._cascade(lists, LATER).click_rates()
        return Scores(rates.sum(axis=1), rates[lists.list_of_slot, lists.position])

    def show(
        self, lists: Lists, impressions: np.ndarray | int, rng: np.random.Generator, period: Period = LATER
    ) -> ClickLog:
        """Shows each list to that many users, and returns their clicks."""
        counts = np.broadcast_to(impressions, len(lists)).astype(np.int64)
        clicks = self._cascade(lists, period).sample(counts, rng).astype(float)
        slot_clicks = clicks[lists.list_of_slot, lists.position]
        return ClickLog(lists, counts.astype(float), clicks.sum(axis=1), slot_clicks)

    def events(self, part: Part) -> Iterator[ClickLog]:
        """A period's traffic in batches, with a row for each impression, timed to the second."""
        lists, impressions, period, rng = self._traffic(part)
        ends = np.cumsum(impressions)
        for start in range(0, ends[-1], _BATCH_IMPRESSIONS):
            rows = np.searchsorted(ends, np.arange(start, min(start + _BATCH_IMPRESSIONS, ends[-1])), "right")
            time, context = draw_occasions(len(rows), period, rng)
            order = np.argsort(time, kind="stable")
            yield self.show(_on_occasions(lists.take(rows[order]), time[order], context), 1, rng)

    def _traffic(self, part: Part) -> tuple[Lists, np.ndarray, Period, np.random.Generator]:
        later = part == "test"
        schedule, rng = (
            self._later if later else self._earlier,
            np.random.default_rng([self._seed, 1 + later]),
        )
        volume = round(self._volume * (_LATER_TRAFFIC if later else 1))
        impressions = 1 + rng.multinomial(max(volume - len(schedule.query), 0), schedule.share)
        return self._lists(schedule), impressions, LATER if later else EARLIER, rng

    def _log(self, part: Part) -> ClickLog:
        lists, impressions, period, rng = self._traffic(part)
        if self._timed:
            rows = np.repeat(np.arange(len(lists)), impressions)
            time, context = draw_occasions(len(rows), period, rng)
            quarter = time // PERIOD_SECONDS
            shape = (quarter.max() + 1, len(CONTEXTS), len(lists))
            cells = np.ravel_multi_index((quarter, context, rows), shape)
            cells, impressions = np.unique(cells, return_counts=True)
            quarter, context, rows = np.unravel_index(cells, shape)
            lists = _on_occasions(lists.take(rows), quarter * PERIOD_SECONDS, context)
        return self.show(lists, impressions, rng, period)

    def _lists(self, schedule: Schedule) -> Lists:
        shown = schedule.ads >= 0
        queries, query = np.unique(schedule.query, return_inverse=True)
        ads, ad = np.unique(schedule.ads[shown], return_inverse=True)
        return Lists(
            queries=[self.queries[n] for n in queries.tolist()],
            contexts=[Context()],
            ad_ids=[self._ad_ids[n] for n in ads.tolist()],
            query=query.astype(np.int32),
            context=np.zeros(len(query), np.int32),
            time=np.full(len(query), NO_TIME),
            starts=np.concatenate(([0], np.cumsum(shown.sum(axis=1)))),
            ad=ad.astype(np.int32),
        )

    def _cascade(self, lists: Lists, period: Period) -> Cascade:
        query = _look_up(self._query_index, [normalise(query) for query in lists.queries])[lists.query]
        ads = np.full((len(lists), lists.depth.max(initial=0)), -1)
        ads[lists.list_of_slot, lists.position] = _look_up(self._ad_index, lists.ad_ids)[lists.ad]
        occasion = circumstances(lists.time, lists.contexts, lists.context, period)
        return self._users.cascade(Showings(query, ads, *occasion))


def _on_occasions(lists: Lists, time: np.ndarray, context: np.ndarray) -> Lists:
    return replace(lists, time=time, contexts=CONTEXTS, context=context.astype(np.int32))


def _look_up(index: dict[str, int], names: Sequence[str]) -> np.ndarray:
    try:
        return np.array([index[name] for name in names], int)
    except KeyError as error:
        raise CypError(f"the market has no {error}; use its own queries and ads") from None
