"""A market of single requests, whose logs have columns of their own: users, prices, a pCTR and so on."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import PERIOD_SECONDS, FeatureColumn, Lists
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_model.times import DAY, HOUR
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.simulator.behaviour import Behaviour, Pages
from cyp_trainer.simulator.contexts import (
    CONTEXTS,
    OPENING,
    TEST_PERIOD,
    TRAIN_PERIOD,
    Period,
    conditions_at,
    draw_contexts,
)
from cyp_trainer.simulator.incumbent import Incumbent, RetrievedAds
from cyp_trainer.simulator.listings import make_listings
from cyp_trainer.simulator.market import TEST_TRAFFIC, check_range, look_up, make_users
from cyp_trainer.simulator.products import PRODUCTS_PER_CATEGORY
from cyp_trainer.simulator.shoppers import ANONYMOUS, SEGMENTS, STYLES, make_shoppers, spell_interests
from cyp_trainer.slot_columns import values_as_sent

KINDS_OF_USER = ("cascade", "independent", "choice")
SCHEMA = DEFAULT_SCHEMA.plus(
    Column("user_id", "request", "id"),
    Column("segment", "request"),
    Column("interests", "request", "categories"),
    Column("member", "request", "boolean"),
    Column("price", "slot", "number"),
    Column("discount", "slot", "number"),
    Column("retrieval_score", "slot", "number"),
    Column("pctr", "slot", "number"),
    Column("cache_age", "slot", "number"),  # It tells nothing.
    Column("rating", "ad", "number"),
    Column("free_shipping", "ad", "boolean"),
    Column("style", "ad"),
)
FRESH_LISTS = 6  # of one search
_REQUESTS_PER_USER = 10
_MAX_SLOTS = 20_000_000  # A log is built in memory.
_RANDOM_STREAMS = {"train": 1, "test": 2, "fresh": 3, "requests": 4}


class Searches(NamedTuple):
    """Each array has a value for each search."""

    query: np.ndarray
    user: np.ndarray
    time: np.ndarray  # epoch seconds
    context: np.ndarray  # a place in CONTEXTS

    @property
    def day(self) -> np.ndarray:
        return (self.time - OPENING) // DAY


class Visits(NamedTuple):
    """A log with a list for each request, in time order. Each array has a value for each of its slots."""

    log: ClickLog
    bid: np.ndarray
    truth: np.ndarray  # the true click rate
    conversion_truth: np.ndarray  # the true chance of a conversion, given a click
    dwell_time: np.ndarray  # seconds; NaN without a click
    click_time: np.ndarray  # epoch seconds; NaN without a click
    conversion_time: np.ndarray  # likewise. In training, NaN too if it came after the period's end.
    conversion_value: np.ndarray  # NaN where the time is


class Marketplace:
    """Four weeks of `requests` to train on, and the two after them to test on.

    `users` is one of KINDS_OF_USER. `synonyms` is the share of queries that name their product by a word
    that no ad uses.
    """

    def __init__(
        self,
        queries: int = 2_000,
        seed: int = 0,
        *,
        requests: int = 120_000,
        max_depth: int = 8,
        users: str = "cascade",
        synonyms: float = 0.0,
    ) -> None:
        check_range("the maximum depth", max_depth, 1, MAX_DEPTH)
        check_range("the number of requests", requests, 10, _MAX_SLOTS // max_depth)
        if users not in KINDS_OF_USER:
            raise CypError(f"users cannot be {users!r}; choose from {', '.join(KINDS_OF_USER)}")
        rng = np.random.default_rng(seed)
        self.users = make_users(queries, synonyms, rng)
        self.queries: list[str] = self.users.queries.text
        self._seed = seed
        self._requests = requests
        self._max_depth = max_depth
        self._is_old_query = rng.permutation(len(self.queries)) < queries
        self._shoppers = make_shoppers(requests // _REQUESTS_PER_USER, self.users.ads, rng)
        self._listings = make_listings(self.users.ads, rng)
        self._incumbent = Incumbent(self.users, self._listings, max_depth, rng)
        self._behaviour = Behaviour(self.users, self._shoppers, self._listings)
        self._read_page = getattr(self._behaviour, users)
        self.ads: dict[str, Ad] = {
            ad_id: replace(ad, features=self._ad_features(number))
            for number, (ad_id, ad) in enumerate(self.users.ads.by_id.items())
        }
        self.ad_ids = list(self.ads)

    @cached_property
    def train(self) -> Visits:
        return self._served(self._requests, TRAIN_PERIOD, self._rng("train"))

    @cached_property
    def test(self) -> Visits:
        return self._served(round(self._requests * TEST_TRAFFIC), TEST_PERIOD, self._rng("test"))

    @cached_property
    def fresh(self) -> Visits:
        """Each FRESH_LISTS in a row are other ways to fill one page, far from the incumbent's habits."""
        rng = self._rng("fresh")
        searches = self._search(max(self._requests // 40, 1), TEST_PERIOD, rng)
        candidates = self._incumbent.retrieve(searches.query, searches.day, TEST_PERIOD, rng)
        depth = np.minimum(self._draw_depth(searches, rng), (candidates.ad >= 0).sum(axis=1))
        rows = np.arange(len(depth)).repeat(FRESH_LISTS)
        shown = RetrievedAds(*(values[rows] for values in candidates)).best(depth[rows], 1.5, rng)
        return self._visit(Searches(*(values[rows] for values in searches)), shown, np.inf, rng)

    @cached_property
    def train_ads(self) -> dict[str, Ad]:
        """The ads that the training log shows."""
        return {ad_id: self.ads[ad_id] for ad_id in self.train.log.lists.ad_ids}

    def requests(self, count: int) -> list[dict[str, Any]]:
        """Bodies for /v1/compose, from the test period. Every candidate's text and features are sent."""
        rng = self._rng("requests")
        searches = self._search(count, TEST_PERIOD, rng)
        candidates = self._incumbent.retrieve(searches.query, searches.day, TEST_PERIOD, rng)
        lists = self._lists(searches, candidates, rng)
        positions = self._pages(searches, np.zeros((count, self._max_depth), int)).position + 1
        bids = np.split(candidates.bid[candidates.ad >= 0], lists.starts[1:-1])
        of_request = [column for column in SCHEMA.added if column.level == "request"]
        bodies = []
        for row in range(count):
            ids = lists.ads_of(row)
            ads = {}
            for slot, ad_id in enumerate(ids, lists.starts[row]):
                ad = self.ads[ad_id]
                ads[ad_id] = {name: getattr(ad, name) for name in DEFAULT_SCHEMA.names("ad")}
                ads[ad_id]["features"] = ad.features | values_as_sent(lists, SCHEMA.at("slot"), slot)
            body = {
                "query": self.queries[searches.query[row]],
                "time": datetime.fromtimestamp(searches.time[row], UTC).isoformat(),
                **dict(zip(DEFAULT_SCHEMA.names("request"), CONTEXTS[searches.context[row]], strict=True)),
                "features": values_as_sent(lists, of_request, row),
                "candidates": ids,
                "ads": ads,
                "bids": dict(zip(ids, bids[row].tolist(), strict=True)),
                "positions": positions[row].tolist(),
                "max_depth": self._max_depth,
            }
            bodies.append(body)
        return bodies

    def true_rates(self, requests: Sequence[Mapping[str, Any]], lists: Sequence[Sequence[str]]) -> np.ndarray:
        """Click rates as (requests, max_depth), if each of `requests()` is answered with its list."""
        query_index = {query: number for number, query in enumerate(self.queries)}
        ad_index = {ad_id: number for number, ad_id in enumerate(self.ads)}
        ads = np.full((len(lists), self._max_depth), -1)
        for row, ids in zip(ads, lists, strict=True):
            row[: len(ids)] = look_up(ad_index, ids)
        names = DEFAULT_SCHEMA.names("request")
        searches = Searches(
            query=look_up(query_index, [body["query"] for body in requests]),
            user=np.array([int(body["features"].get("user_id", f"u{ANONYMOUS}")[1:]) for body in requests]),
            time=np.array([datetime.fromisoformat(body["time"]).timestamp() for body in requests], np.int64),
            context=np.array([CONTEXTS.index(tuple(body[name] for name in names)) for body in requests]),
        )
        return self._read_page(self._pages(searches, ads)).click_rates()

    def _served(self, count: int, period: Period, rng: np.random.Generator) -> Visits:
        searches = self._search(count, period, rng)
        candidates = self._incumbent.retrieve(searches.query, searches.day, period, rng)
        shown = candidates.best(self._draw_depth(searches, rng), 0.25, rng)
        written = OPENING + period.days * DAY if period is TRAIN_PERIOD else np.inf
        return self._visit(searches, shown, written, rng)

    def _search(self, count: int, period: Period, rng: np.random.Generator) -> Searches:
        queries = self.users.queries
        traffic = queries.traffic * self._is_old_query if period is TRAIN_PERIOD else queries.traffic
        query = rng.choice(len(traffic), count, p=traffic / traffic.sum())
        user = self._shoppers.draw(queries.product[query] // PRODUCTS_PER_CATEGORY, rng)
        time, context = draw_contexts(count, period, rng)
        return Searches(query, user, np.sort(time), context)

    def _draw_depth(self, searches: Searches, rng: np.random.Generator) -> np.ndarray:
        return 1 + rng.binomial(self._max_depth - 1, rng.uniform(0.2, 1, len(searches.query)))

    def _pages(self, searches: Searches, ad: np.ndarray) -> Pages:
        """A phone shows an ad in every third place. Other screens show two ads, and then three results."""
        rank = np.arange(ad.shape[1])
        on_phone = np.array(["mobile" in context for context in CONTEXTS])[searches.context]
        position = np.where(on_phone[:, None], 3 * rank, rank + 3 * (rank // 2))
        conditions = conditions_at(searches.time, CONTEXTS, searches.context, TEST_PERIOD)
        return Pages(searches.query, searches.user, conditions._replace(day=searches.day), ad, position)

    def _visit(
        self, searches: Searches, shown: RetrievedAds, written: float, rng: np.random.Generator
    ) -> Visits:
        """Shows each list to its user. The log lacks the conversions that come after it is `written`."""
        lists = self._lists(searches, shown, rng)
        pages = self._pages(searches, shown.ad)
        reading = self._read_page(pages)
        is_slot = shown.ad >= 0
        clicks = reading.sample(np.ones(len(lists), int), rng).astype(float)
        slots = len(lists.ad)
        if_clicked = np.where(clicks[is_slot] > 0, 1, np.nan)
        click_delay = 2 + 2 * lists.position + rng.lognormal(1.5, 0.9, slots)
        click_time = (searches.time[lists.list_of_slot] + click_delay.round()) * if_clicked
        conversion_time = click_time + rng.lognormal(np.log(4 * HOUR), 1.8, slots).clip(1, 14 * DAY).round()
        conversion_truth = self._behaviour.conversion_rates(pages)[is_slot]
        converted = (rng.random(slots) < conversion_truth) & (conversion_time < written)
        if_converted = np.where(converted, 1, np.nan)
        quantity = 1 + rng.poisson(0.3, slots)
        return Visits(
            log=ClickLog(
                lists, np.ones(len(lists)), clicks.sum(axis=1), clicks[is_slot], last_time=searches.time
            ),
            bid=shown.bid[is_slot],
            truth=reading.click_rates()[is_slot],
            conversion_truth=conversion_truth,
            dwell_time=rng.lognormal(3 + converted, 1).round(1) * if_clicked,
            click_time=click_time,
            conversion_time=conversion_time * if_converted,
            conversion_value=(lists.features["price"].values * quantity).round(2) * if_converted,
        )

    def _lists(self, searches: Searches, shown: RetrievedAds, rng: np.random.Generator) -> Lists:
        is_slot = shown.ad >= 0
        depth = is_slot.sum(axis=1)
        ad_number = shown.ad[is_slot]
        day = searches.day.repeat(depth)
        queries, query = np.unique(searches.query, return_inverse=True)
        ads, ad = np.unique(ad_number, return_inverse=True)
        users, user = np.unique(searches.user, return_inverse=True)
        user_ids = ["" if number == ANONYMOUS else f"u{number}" for number in users.tolist()]
        interests = ["\n".join(spell_interests(bits)) for bits in range(1 << len(STYLES))]
        features = {
            "user_id": FeatureColumn(user.astype(np.int32), user_ids),
            "segment": FeatureColumn(self._shoppers.segment[searches.user].astype(np.int32), list(SEGMENTS)),
            "interests": FeatureColumn(self._shoppers.interests[searches.user].astype(np.int32), interests),
            "member": FeatureColumn(self._shoppers.member[searches.user]),
            "price": FeatureColumn(self._listings.price[ad_number, day]),
            "discount": FeatureColumn(self._listings.discount[ad_number, day]),
            "retrieval_score": FeatureColumn(shown.retrieval_score[is_slot]),
            "pctr": FeatureColumn(shown.pctr[is_slot]),
            "cache_age": FeatureColumn(rng.uniform(0, 600, len(ad)).round()),
        }
        return Lists(
            queries=[self.queries[number] for number in queries.tolist()],
            contexts=CONTEXTS,
            ad_ids=[self.ad_ids[number] for number in ads.tolist()],
            query=query.astype(np.int32),
            context=searches.context.astype(np.int32),
            time=searches.time // PERIOD_SECONDS * PERIOD_SECONDS,
            starts=np.concatenate(([0], np.cumsum(depth))),
            ad=ad.astype(np.int32),
            schema=SCHEMA,
            features=features,
            stated_position=self._pages(searches, shown.ad).position[is_slot].astype(np.int32),
        )

    def _ad_features(self, number: int) -> dict[str, Any]:
        rating = float(self._listings.rating[number])
        return {
            **({} if np.isnan(rating) else {"rating": rating}),
            "free_shipping": bool(self._listings.free_shipping[number]),
            "style": STYLES[self._listings.style[number]],
        }

    def _rng(self, part: str) -> np.random.Generator:
        """Each log has its own, so that it is the same whichever is asked for first."""
        return np.random.default_rng([self._seed, _RANDOM_STREAMS[part]])
