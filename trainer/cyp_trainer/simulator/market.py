"""The market as a Python object: its ads, its logs, and the truth about any list."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import NO_CONTEXT, NO_TIME, PERIOD_SECONDS, Lists, Scores
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.simulator.advertisers import make_ads
from cyp_trainer.simulator.auction import NEW_QUERY_SHARE, run_auctions
from cyp_trainer.simulator.contexts import (
    CONTEXTS,
    TEST_PERIOD,
    TRAIN_PERIOD,
    Period,
    conditions_at,
    draw_contexts,
)
from cyp_trainer.simulator.queries import make_queries
from cyp_trainer.simulator.users import Cascade, Users

Part = Literal["train", "test"]

TEST_TRAFFIC = 0.44  # as a share of the training period's
_PERIODS = {"train": TRAIN_PERIOD, "test": TEST_PERIOD}
_RELATIVE_TRAFFIC = {"train": 1, "test": TEST_TRAFFIC}
_RANDOM_STREAMS = {"train": 1, "test": 2, "fresh": 3}
_ADS_PER_QUERY = 1.58
_FRESH_IMPRESSIONS = 100
_BATCH_IMPRESSIONS = 500_000


class Market:
    """Four weeks to train on, and the two after them to test on.

    `queries` is the number in training, and `impressions` their mean traffic. With `timed`, the logs
    have a row for each period and context; without, a row for each distinct query and list.
    `synonyms` is the share of queries that name their product by a word that no ad uses.
    """

    def __init__(
        self,
        queries: int = 2_000,
        seed: int = 0,
        *,
        impressions: int = 600,
        max_depth: int = 4,
        timed: bool = False,
        synonyms: float = 0.0,
    ) -> None:
        check_range("impressions", impressions, 1, 100_000)
        check_range("the maximum depth", max_depth, 1, 10)
        rng = np.random.default_rng(seed)
        self.users = make_users(queries, synonyms, rng)
        self.ads: dict[str, Ad] = self.users.ads.by_id
        self.bids: dict[str, float] = dict(zip(self.ads, self.users.ads.bid.tolist(), strict=True))
        self.queries: list[str] = self.users.queries.text
        self.traffic: np.ndarray = self.users.queries.traffic
        self._seed = seed
        self._timed = timed
        self._train_impressions = queries * impressions
        self._ad_ids = list(self.ads)
        self._ad_index = {ad_id: n for n, ad_id in enumerate(self.ads)}
        self._query_index = {query: n for n, query in enumerate(self.queries)}
        self._served = run_auctions(self.users, max_depth, rng)

    @cached_property
    def train(self) -> ClickLog:
        return self._log("train")

    @cached_property
    def test(self) -> ClickLog:
        return self._log("test")

    @cached_property
    def fresh(self) -> ClickLog:
        """Lists of the test period that neither log has, as if each had been given a short trial."""
        return self.show(self._served_lists("fresh"), _FRESH_IMPRESSIONS, self._rng("fresh"))

    @cached_property
    def train_ads(self) -> dict[str, Ad]:
        """The ads that the training log shows."""
        return {ad_id: self.ads[ad_id] for ad_id in self._served_lists("train").ad_ids}

    def pool(self, query: str) -> list[str]:
        """The ads that are eligible for a query in the test period."""
        pool = self.users.queries.pool[self._query_numbers([query])[0]]
        return [self._ad_ids[ad] for ad in self.users.ads.successor[pool]]

    def lists(self, rows: Sequence[tuple[str, Sequence[str]]]) -> Lists:
        """From pairs of a query and its ad ids."""
        depth = max((len(ids) for _, ids in rows), default=0)
        ads = np.full((len(rows), depth), -1)
        for row, (_, ids) in zip(ads, rows, strict=True):
            row[: len(ids)] = look_up(self._ad_index, ids)
        return self._lists(self._query_numbers([query for query, _ in rows]), ads)

    def truth(self, lists: Lists) -> Scores:
        """The true click rates. A list with no time is shown in the middle of the test period."""
        rates = self._cascade(lists, TEST_PERIOD).click_rates()
        return Scores(rates.sum(axis=1), rates[lists.list_of_slot, lists.rank])

    def show(
        self,
        lists: Lists,
        impressions: np.ndarray | int,
        rng: np.random.Generator,
        period: Period = TEST_PERIOD,
    ) -> ClickLog:
        """Shows each list to that many users, and returns their clicks."""
        counts = np.broadcast_to(impressions, len(lists)).astype(np.int64)
        clicks = self._cascade(lists, period).sample(counts, rng).astype(float)
        slot_clicks = clicks[lists.list_of_slot, lists.rank]
        return ClickLog(lists, counts.astype(float), clicks.sum(axis=1), slot_clicks)

    def events(self, part: Part) -> Iterator[ClickLog]:
        """A period's traffic in batches, with a row for each impression, timed to the second."""
        rng = self._rng(part)
        lists = self._served_lists(part)
        ends = np.cumsum(self._draw_impressions(part, rng))
        for start in range(0, ends[-1], _BATCH_IMPRESSIONS):
            batch = np.arange(start, min(start + _BATCH_IMPRESSIONS, ends[-1]))
            rows = np.searchsorted(ends, batch, "right")
            time, context = draw_contexts(len(rows), _PERIODS[part], rng)
            order = np.argsort(time, kind="stable")
            yield self.show(_in_contexts(lists.take(rows[order]), time[order], context), 1, rng)

    def _draw_impressions(self, part: Part, rng: np.random.Generator) -> np.ndarray:
        """How often each list of the period is shown: at least once."""
        share = self._served[part].share
        total = round(self._train_impressions * _RELATIVE_TRAFFIC[part])
        return 1 + rng.multinomial(max(total - len(share), 0), share)

    def _log(self, part: Part) -> ClickLog:
        rng = self._rng(part)
        lists = self._served_lists(part)
        impressions = self._draw_impressions(part, rng)
        if self._timed:
            rows = np.repeat(np.arange(len(lists)), impressions)
            time, context = draw_contexts(len(rows), _PERIODS[part], rng)
            quarter = time // PERIOD_SECONDS
            shape = (quarter.max() + 1, len(CONTEXTS), len(lists))
            cells = np.ravel_multi_index((quarter, context, rows), shape)
            cells, impressions = np.unique(cells, return_counts=True)
            quarter, context, rows = np.unravel_index(cells, shape)
            lists = _in_contexts(lists.take(rows), quarter * PERIOD_SECONDS, context)
        return self.show(lists, impressions, rng, _PERIODS[part])

    def _served_lists(self, part: str) -> Lists:
        return self._lists(self._served[part].query, self._served[part].ads)

    def _lists(self, query_numbers: np.ndarray, ad_numbers: np.ndarray) -> Lists:
        shown = ad_numbers >= 0
        queries, query = np.unique(query_numbers, return_inverse=True)
        ads, ad = np.unique(ad_numbers[shown], return_inverse=True)
        return Lists(
            queries=[self.queries[n] for n in queries.tolist()],
            contexts=[NO_CONTEXT],
            ad_ids=[self._ad_ids[n] for n in ads.tolist()],
            query=query.astype(np.int32),
            context=np.zeros(len(query), np.int32),
            time=np.full(len(query), NO_TIME),
            starts=np.concatenate(([0], np.cumsum(shown.sum(axis=1)))),
            ad=ad.astype(np.int32),
        )

    def _cascade(self, lists: Lists, period: Period) -> Cascade:
        query = self._query_numbers(lists.queries)[lists.query]
        ads = np.full((len(lists), lists.depth.max(initial=0)), -1)
        ads[lists.list_of_slot, lists.rank] = look_up(self._ad_index, lists.ad_ids)[lists.ad]
        return self.users.cascade(
            query, ads, conditions_at(lists.time, lists.contexts, lists.context, period)
        )

    def _query_numbers(self, queries: Sequence[str]) -> np.ndarray:
        return look_up(self._query_index, [normalise(query) for query in queries])

    def _rng(self, part: str) -> np.random.Generator:
        """Each log has its own, so that it is the same whichever is asked for first."""
        return np.random.default_rng([self._seed, _RANDOM_STREAMS[part]])


def make_users(queries: int, synonyms: float, rng: np.random.Generator) -> Users:
    """Ads, and that many queries for the training period with some more for later."""
    check_range("queries", queries, 10, 600_000)
    check_range("the share of synonyms", synonyms, 0, 1)
    ads = make_ads(round(queries * _ADS_PER_QUERY), rng)
    return Users(make_queries(round(queries / (1 - NEW_QUERY_SHARE)), ads, synonyms, rng), ads)


def check_range(name: str, value: float, low: int, high: int) -> None:
    if not low <= value <= high:
        raise CypError(f"{name} cannot be {value:,}; choose from {low:,} to {high:,}")


def _in_contexts(lists: Lists, time: np.ndarray, context: np.ndarray) -> Lists:
    return replace(lists, time=time, contexts=CONTEXTS, context=context.astype(np.int32))


def look_up(index: dict[str, int], names: Sequence[str]) -> np.ndarray:
    try:
        return np.array([index[name] for name in names], int)
    except KeyError as error:
        raise CypError(f"the market has no {error}; use its own queries and ads") from None
