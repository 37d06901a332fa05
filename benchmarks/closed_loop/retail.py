"""Drives a retail marketplace that is kept outside this project: a folder with `world.py` and `run.py`."""

import sys
from datetime import UTC, datetime
from importlib import import_module
from typing import NamedTuple

import numpy as np
import polars as pl

from cyp_model.ads import Ad
from cyp_model.requests.messages import ComposeRequest
from cyp_model.times import DAY

FEATURES = "user_id,user_segment,brand,price,discount,rating,review_count,has_image,stock,relevance,prod_pctr"


class Conditions(NamedTuple):
    """But for `candidates`, the defaults are the marketplace's own."""

    searches: int = 12_000  # a day
    slots: int = 6
    candidates: int = 20  # Retrieval passes on the eligible ads that the incumbent ranker values most.
    eligible: float = 0.35  # the chance that an ad's targeting matches a search
    spread: float = 1  # multiplies the differences between ads that no feature tells
    categories: int = 30  # The loop has only the searches for these, so fewer make it quicker.


class Searches(NamedTuple):
    day: int
    drawn: dict  # as the world knows them, cut to the candidates
    requests: list
    times: list
    chances: np.ndarray  # (searches, candidates): a shown ad is clicked if its true rate is above this


class Retail:
    def __init__(self, folder, seed, conditions):
        sys.path.insert(0, str(folder))
        self._rules = import_module("world")
        self._tables = import_module("run")
        self._world = self._rules.World(seed)
        self._world.q *= conditions.spread
        self._conditions = conditions
        self._random = np.random.default_rng(seed)
        self.reserve = self._rules.RESERVE

    def logged_days(self, days):
        """The incumbent's log, with a row for each shown ad. Its click history stops there."""
        tables = (self._world.day(day, self._conditions.searches, self._random) for day in range(days))
        return pl.concat(map(self._tables.join, tables))

    def catalogue(self, days):
        ads = pl.concat(self._world.ads(day).select("ad_id", **self._tables.AD_FIELDS) for day in range(days))
        return ads.unique("ad_id", maintain_order=True)

    def searches(self, day, batch):
        """Yields the day's searches, `batch` at a time."""
        world = self._world
        drawn = world.requests(day, self._conditions.searches, self._random)
        drawn["car"][:] = False
        is_kept = world.qc[drawn["q"]] < self._conditions.categories
        drawn = {name: values[is_kept] for name, values in drawn.items()}
        eligible = (drawn["score"] >= self._rules.FLOOR) & (drawn["bid"] >= self.reserve)
        eligible &= world.stock[day][drawn["A"]] > 0
        eligible &= self._random.random(eligible.shape) < self._conditions.eligible
        drawn["pctr"] = world.prod(day, drawn)
        drawn["worth"] = drawn["pctr"] * drawn["bid"] * eligible
        retrieved = np.argsort(-drawn["worth"])[:, : self._conditions.candidates]
        for name, values in drawn.items():
            if values.ndim == 2:
                drawn[name] = np.take_along_axis(values, retrieved, 1)
        listed = world.ads(day)
        features = dict(zip(listed["ad_id"], listed[self._tables.AD_FEATURES].to_dicts(), strict=True))
        midnight = self._rules.T0.timestamp() + day * DAY
        for first in range(0, len(retrieved), batch):
            part = {name: values[first : first + batch] for name, values in drawn.items()}
            times = (midnight + part["sec"]).tolist()
            requests = [self._request(part, n, time, features) for n, time in enumerate(times)]
            yield Searches(day, part, requests, times, self._random.random(part["A"].shape))

    def true_values(self, searches):
        """(searches, candidates): the true odds of a click at the top, times the bid."""
        drawn = searches.drawn
        return np.exp(self._world.logit(searches.day, drawn)) * drawn["bid"] * (drawn["worth"] > 0)

    def show(self, searches, lists):
        """True click rates, bids and clicks, as (searches, slots). A list has places among the candidates."""
        picks = np.full((len(lists), self._conditions.slots), -1)
        for row, places in zip(picks, lists, strict=True):
            row[: len(places)] = places
        rates = self._world.slate_p(searches.day, searches.drawn, picks)
        bids = np.take_along_axis(searches.drawn["bid"], picks, 1)
        return rates, bids, np.take_along_axis(searches.chances, picks, 1) < rates

    def _request(self, drawn, n, time, features):
        world = self._world
        count = np.count_nonzero(drawn["worth"][n])
        ids = world.ids[drawn["A"][n, :count]].tolist()
        own = zip(ids, drawn["score"][n].tolist(), drawn["pctr"][n].tolist(), strict=False)
        user = drawn["u"][n]
        return ComposeRequest(
            request_id=str(time),
            time=datetime.fromtimestamp(time, UTC),
            query=str(world.qtext[drawn["q"][n]]),
            placement="search_grid",
            device="app" if drawn["app"][n] else "web",
            features={"user_id": f"u{user}", "user_segment": self._rules.SEG[world.useg[user]]},
            candidates=ids,
            ads={
                ad: Ad(features=features[ad] | {"relevance": relevance, "prod_pctr": pctr})
                for ad, relevance, pctr in own
            },
            bids=dict(zip(ids, drawn["bid"][n].tolist(), strict=False)),
            objective="revenue",
            positions=self._rules.GRID[: self._conditions.slots].tolist(),
        )
