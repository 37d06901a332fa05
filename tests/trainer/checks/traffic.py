"""A simulated week of single requests, and what may happen to it: real changes, and faults."""

from dataclasses import dataclass, replace

import numpy as np

from cyp_model.lists import NO_CONTEXT, NO_TIME, PERIOD_SECONDS, Lists
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading.loading.arrays import sum_by_period
from tests.builders import context, make_log

HOUR = 3600
DAY = 24 * HOUR
START = 1_704_067_200  # 2024-01-01
QUERIES = 100
POOL = 8  # ads a query
DEPTH = 4


@dataclass(frozen=True)
class Traffic:
    """A row a request. `ads` and `rates` have a column a position, whatever the depth."""

    time: np.ndarray
    query: np.ndarray
    depth: np.ndarray
    ads: np.ndarray
    rates: np.ndarray
    rng: np.random.Generator

    def hours(self, first, last):
        """A mask, by hours from the start of the first day."""
        since = self.time - self.time.min() // DAY * DAY
        return (since >= first * HOUR) & (since < last * HOUR)

    def take(self, rows):
        names = ("time", "query", "depth", "ads", "rates")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def thinned(self, rows, share):
        return self.take(~rows | (self.rng.random(len(rows)) < share))

    def scaled(self, rows, factor):
        """`factor` is a number, or one for each position."""
        return replace(self, rates=np.where(rows[:, None], self.rates * factor, self.rates))

    def shuffled(self, rows, within=None):
        """Clicks move among all the slots of those rows, or `within` a "list" or a "position"."""
        row, position = np.nonzero((np.arange(DEPTH) < self.depth[:, None]) & rows[:, None])
        group = {None: 0 * row, "list": row, "position": position}[within]
        to = np.argsort(group, kind="stable")
        source = np.lexsort((self.rng.random(len(row)), group))
        rates = self.rates.copy()
        rates[row[to], position[to]] = self.rates[row[source], position[source]]
        return replace(self, rates=rates)

    def scraped(self, rows, times, own_queries=True):
        """With `times` more requests in those rows' hours, which are never clicked."""
        count = len(self.time)
        extra = np.repeat(np.flatnonzero(rows), times)
        more = self.take(np.append(np.arange(count), extra))
        more.rates[count:] = 0
        if own_queries:
            more.query[count:] = QUERIES + np.arange(len(extra))
        return more

    def moved(self, rows, days):
        return replace(self, time=self.time + rows * days * DAY)

    @property
    def mobile(self):
        return self.time % 5 < 2

    def log(self, timed=True, totals=False, devices=False, gaps=False, lone=False):
        """With `gaps` the positions are 1, 2, 7 and 40. With `lone` there is a row for each ad."""
        shown = np.arange(DEPTH) < self.depth[:, None]
        clicks = (self.rng.random(shown.shape) < self.rates) * shown * 1.0
        lists = Lists(
            [f"q{n}" for n in range(self.query.max() + 1)],
            [context(device="desktop"), context(device="mobile")] if devices else [NO_CONTEXT],
            [f"a{n}" for n in range(QUERIES * POOL)],
            self.query.astype(np.int32),
            (self.mobile & devices).astype(np.int32),
            self.time if timed else np.full(len(shown), NO_TIME),
            np.append(0, np.cumsum(self.depth)),
            self.ads[shown].astype(np.int32),
        )
        slot_clicks = clicks[shown] * (np.nan if totals else 1)
        log = sum_by_period(ClickLog(lists, np.ones(len(shown)), clicks.sum(1), slot_clicks))
        if gaps:
            position = np.array([0, 1, 6, 39], np.int32)[log.lists.rank]
            log = replace(log, lists=replace(log.lists, stated_position=position))
        log = lone_ads(log) if lone else log
        return replace(log, source={"latest_log_time": int(self.time.max()) if timed else None})


def lone_ads(log):
    """The same log with a row for each ad, and no lists."""
    lists = log.lists
    row = lists.list_of_slot
    of_request = lists.schema.names("request")
    lone = replace(
        lists,
        query=lists.query[row],
        context=lists.context[row],
        time=lists.time[row],
        starts=np.arange(len(row) + 1),
        features={name: x.take(row) if name in of_request else x for name, x in lists.features.items()},
        stated_position=lists.position,
        stated_depth=lists.depth[row],
    )
    last_time = None if log.last_time is None else log.last_time[row]
    return ClickLog(lone, log.impressions[row], log.slot_clicks, log.slot_clicks, log.source, last_time)


def week(first_day, requests=3000, market=0, seed=0, disorder=0.7):
    """`requests` a day, busier by day than by night. With little `disorder`, lists repeat and are summed."""
    appeal = np.random.default_rng(market).normal(0, 0.6, (QUERIES, POOL))
    rng = np.random.default_rng([market, seed, START + first_day])
    count = 7 * requests
    hour = np.where(rng.random(count) < 0.5, rng.uniform(0, 24, count), rng.uniform(7, 23, count))
    time = START + (first_day + rng.integers(7, size=count)) * DAY + (hour * HOUR).astype(int)
    query = ((QUERIES + 1) ** rng.random(count)).astype(int) - 1
    order = np.argsort(-appeal[query] - rng.normal(0, disorder, (count, POOL)))[:, :DEPTH]
    odds = np.exp(appeal[query[:, None], order] - 3) / np.arange(1, DEPTH + 1) ** 0.7
    depth = rng.integers(2, DEPTH + 1, count)
    return Traffic(time, query, depth, query[:, None] * POOL + order, odds / (1 + odds), rng)


def uneven_sums(seed=0, rows=12, steady=True, dead_day=None):
    """Two weeks of daily sums, from one impression to millions. Unless `steady`, each row has other ads."""
    rng = np.random.default_rng(seed)
    day = np.arange(14).repeat(rows)
    ad = np.tile(np.arange(rows), 14) if steady else rng.integers(20 * rows, size=len(day))
    rates = (rng.lognormal(-3.5, 1.3, ad.max() + 1)[ad] * rng.lognormal(0, 0.2, len(day))).clip(max=0.9)
    shown = np.ceil(rng.lognormal(6, 3, len(day)).clip(max=1e9)).astype(int)
    clicks = rng.binomial(shown, rates * (day != dead_day))
    return make_log(
        [("q", [f"a{a}"], [c], n) for a, c, n in zip(ad, clicks, shown, strict=True)], START + day * DAY
    )


def nights(traffic):
    return traffic.time % DAY < 6 * HOUR


def some(traffic, share):
    return traffic.rng.random(len(traffic.time)) < share


def sale(traffic, first, last, factor):
    """Twice the traffic, and `factor` times the click rate."""
    rows = traffic.hours(first, last)
    return traffic.scaled(rows, factor).take(np.append(np.arange(len(rows)), np.flatnonzero(rows)))


def weekend(traffic, factor):
    rows = traffic.hours(120, 168)
    return traffic.scaled(rows, factor).thinned(rows, factor)


def wandering(traffic):
    """Each period has its own level."""
    period = np.unique(traffic.time // PERIOD_SECONDS, return_inverse=True)[1]
    level = traffic.rng.lognormal(0, 0.08, period.max() + 1)
    return traffic.scaled(period >= 0, level[period, None])


def long_visits(seed, days=60, dead_day=None):
    """Each hour has one visitor, who sees 40 ads and has a click rate of their own."""
    rng = np.random.default_rng(seed)
    hours = np.arange(24 * days)
    rates = rng.beta(1, 3, len(hours)) * (hours // 24 != dead_day)
    hour = hours.repeat(40)
    clicks = rng.binomial(1, rates[hour])
    rows = [("q", [f"a{n % 40}"], [click], 1) for n, click in enumerate(clicks)]
    return make_log(rows, START + hour * HOUR // PERIOD_SECONDS * PERIOD_SECONDS)


REAL_CHANGES = {
    "nothing": lambda t: t,
    "rates that wander by 8%": wandering,
    "a sale on the last day": lambda t: sale(t, 144, 168, 2.5),
    "a sale on two middle days": lambda t: sale(t, 72, 120, 3),
    "a sale all week": lambda t: sale(t, 0, 168, 1.6),
    "a sale on some ads": lambda t: t.scaled(t.hours(120, 168), 1 + 2 * (t.ads % 5 == 0)),
    "30% less traffic": lambda t: t.thinned(t.hours(0, 168), 0.7),
    "70% less traffic on the last day": lambda t: t.thinned(t.hours(144, 168), 0.3),
    "30% fewer clicks on the last two days": lambda t: t.scaled(t.hours(120, 168), 0.7),
    "half the clicks on the last day": lambda t: t.scaled(t.hours(144, 168), 0.5),
    "a sale that ends a day early": lambda t: sale(t, 0, 144, 3),
    "a weekend with 40% of the traffic and the rate": lambda t: weekend(t, 0.4),
    "quiet nights": lambda t: t.scaled(nights(t), 0.3).thinned(nights(t), 0.2),
    "weak deep positions": lambda t: t.scaled(t.hours(0, 168), np.array([1, 1, 0.4, 0.25])),
}
ODD_NIGHTS = {
    "a scraper's night": lambda t: t.scraped(t.hours(96, 102), 60),
    "a scraper's last night": lambda t: t.scraped(t.hours(162, 168), 30),
    "a scraper of real queries": lambda t: t.scraped(t.hours(94, 103), 20, own_queries=False),
    "a row dated 2038": lambda t: t.moved(np.arange(len(t.time)) == 0, 5130),
    "rows dated a month ahead": lambda t: t.moved(np.arange(len(t.time)) < 3, 30),
    "a day dated 2038": lambda t: t.moved(t.hours(144, 168), 5130),
    "rows dated 1970": lambda t: t.moved(some(t, 0.01), -19_700),
}
OUTAGES = {
    "no clicks on the last day": lambda t: t.scaled(t.hours(144, 168), 0),
    "80% of the last day's clicks lost": lambda t: t.scaled(t.hours(144, 168), 0.2),
    "80% of two middle days' clicks lost": lambda t: t.scaled(t.hours(48, 96), 0.2),
    "no clicks on five days": lambda t: t.scaled(t.hours(24, 144), 0),
    "no clicks for 8 hours": lambda t: t.scaled(t.hours(81, 89), 0),
    "no clicks for 4 hours of one period": lambda t: t.scaled(t.hours(85, 89), 0),
    "no clicks for 4 hours across two periods": lambda t: t.scaled(t.hours(82, 86), 0),
    "no clicks for 2 hours": lambda t: t.scaled(t.hours(85, 87), 0),
    "no clicks for the last 4 hours": lambda t: t.scaled(t.hours(164, 168), 0),
    "no clicks at position 2 for a day": lambda t: t.scaled(t.hours(72, 96), np.array([1, 0, 1, 1])),
    "no clicks past position 2 at the end": lambda t: t.scaled(t.hours(144, 168), np.array([1, 1, 0, 0])),
}
BROKEN = {
    "no clicks at position 1": lambda t: t.scaled(t.hours(0, 168), np.array([0, 1, 1, 1])),
    "no clicks past position 1": lambda t: t.scaled(t.hours(0, 168), np.array([1, 0, 0, 0])),
    "no clicks at position 4": lambda t: t.scaled(t.hours(0, 168), np.array([1, 1, 1, 0])),
    "two thirds of the clicks lost": lambda t: t.scaled(t.hours(0, 168), 1 / 3),
    "cut to a third": lambda t: t.take(some(t, 1 / 3)),
    "shuffled": lambda t: t.shuffled(t.hours(0, 168)),
    "shuffled within lists": lambda t: t.shuffled(t.hours(0, 168), "list"),
    "shuffled within positions": lambda t: t.shuffled(t.hours(0, 168), "position"),
    "half the requests shuffled": lambda t: t.shuffled(some(t, 0.5)),
    "two middle days shuffled": lambda t: t.shuffled(t.hours(48, 96)),
    "the last day shuffled": lambda t: t.shuffled(t.hours(144, 168)),
}
