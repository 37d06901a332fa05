"""Simulated logs with one column of their own, `x`, which is honest or gives away the click."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from cyp_model.ads import Ad
from cyp_model.lists import NO_CONTEXT, PERIOD_SECONDS, FeatureColumn, Lists
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.clicklog import ClickLog

DEPTH = 4
POOL = 8


@dataclass(frozen=True)
class Draw:
    """`ad`, `rate` and `clicks` are (lists, DEPTH), and the others (lists, 1)."""

    query: np.ndarray
    user: np.ndarray
    shown: np.ndarray
    ad: np.ndarray
    rate: np.ndarray
    clicks: np.ndarray
    rng: np.random.Generator

    def at(self, rate):
        return replace(self, rate=rate, clicks=self.rng.binomial(self.shown, rate))

    def chance(self, share):
        return self.rng.random(self.ad.shape) < share

    def noise(self, deviation):
        return self.rng.normal(0, deviation, self.ad.shape)

    def total(self, key, values):
        key = np.broadcast_to(key, self.ad.shape)
        return np.bincount(key.ravel(), np.broadcast_to(values, key.shape).ravel())[key]

    def ctr(self, key, prior=0):
        return (self.total(key, self.clicks) + 0.05 * prior) / (self.total(key, self.shown) + prior)

    @property
    def list_clicks(self):
        return self.clicks.sum(axis=1, keepdims=True)

    def log(self, x, level="slot"):
        """The log and its ads. Integers stand for categories, and floats for numbers."""
        size = len(self.ad)
        values = x[:, 0] if level == "request" else np.broadcast_to(x, self.ad.shape).ravel()
        column = FeatureColumn(values.astype(float))
        if values.dtype.kind == "i":
            column = FeatureColumn(values.astype(np.int32), ["", *map(str, range(values.max()))])
        users = FeatureColumn(self.user[:, 0].astype(np.int32), [f"u{n}" for n in range(self.user.max() + 1)])
        features = {"user": users, "x": column}
        ads = {}
        if level == "ad":
            del features["x"]
            ads = {
                f"a{ad}": Ad(features={"x": value}) for ad, value in zip(self.ad.flat, values, strict=True)
            }
        lists = Lists(
            queries=[f"q{n}" for n in range(self.query.max() + 1)],
            contexts=[NO_CONTEXT],
            ad_ids=[f"a{n}" for n in range(self.ad.max() + 1)],
            query=self.query[:, 0].astype(np.int32),
            context=np.zeros(size, np.int32),
            time=np.arange(size) * 28 // size * PERIOD_SECONDS,
            starts=np.arange(size + 1) * DEPTH,
            ad=self.ad.ravel().astype(np.int32),
            schema=DEFAULT_SCHEMA.plus(
                Column("user", "request", "id"), Column("x", level, "category" if column.labels else "number")
            ),
            features=features,
        )
        counts = (self.shown[:, 0], self.list_clicks[:, 0], self.clicks.ravel())
        return ClickLog(lists, *(count.astype(float) for count in counts)), ads


def draw(lists=4000, summed=False, seed=0):
    rng = np.random.default_rng(seed)
    queries = lists // 40
    query = ((queries + 1) ** rng.random((lists, 1))).astype(int) - 1
    user = rng.integers(lists // 6, size=(lists, 1))
    shown = np.ceil(rng.lognormal(3, 1.5, (lists, 1))).astype(int) if summed else np.ones((lists, 1), int)
    ad = query * POOL + rng.random((lists, POOL)).argsort()[:, :DEPTH]
    rate = expit(rng.normal(-2.5, 0.7, queries * POOL)[ad] - 0.6 * np.log(np.arange(1, DEPTH + 1)))
    return Draw(query, user, shown, ad, rate, rng.binomial(shown, rate), rng)


def known_rates(d, deviation, shift=0):
    rate = expit(logit(d.rate) + shift + d.noise(deviation))
    return d.at(rate).log(rate)


def strong_category(d, strong, high, low):
    return d.at(np.where(strong, high, low)).log(1 + strong.astype(int))


def rates_of_ads(d):
    rate = expit(d.rng.normal(-3, 1.5, d.ad.max() + 1))[d.ad]
    return d.at(rate).log(rate, "ad")


def clicks_so_far(d):
    order = np.argsort(d.ad, axis=None, kind="stable")
    before = np.cumsum(d.clicks.flat[order]) - d.clicks.flat[order]
    running = np.empty(d.ad.size)
    running[order] = before - before[np.searchsorted(d.ad.flat[order], d.ad.flat[order])]
    return d.log(running.reshape(d.ad.shape))


def one_click_each(d):
    clicks = d.rng.multinomial(d.shown[:, 0], d.rate / d.rate.sum(axis=1, keepdims=True))
    return replace(d, clicks=clicks).log(d.noise(1), "request")


def never_clicked(d):
    in_stock = d.chance(0.7)
    return d.at(d.rate * in_stock).log(in_stock * np.exp(d.noise(1)))


HONEST = {
    "noise": lambda d: d.log(d.noise(1)),
    "the true rate": lambda d: known_rates(d, 1),
    "a true rate that spans five powers of ten": lambda d: known_rates(d, 3, -1),
    "a true rate around a half": lambda d: known_rates(d, 2.5, 3),
    "each ad's true rate": rates_of_ads,
    "each ad's CTR in an earlier log": lambda d: d.log(d.at(d.rate).ctr(d.ad), "ad"),
    "each ad's clicks so far": clicks_so_far,
    "each ad's impressions": lambda d: d.log(d.total(d.ad, d.shown), "ad"),
    "a category at 90% against 10%": lambda d: strong_category(d, d.chance(0.4), 0.9, 0.1),
    "a rare category at 95% against 40%": lambda d: strong_category(d, d.chance(0.03), 0.95, 0.4),
    "a rare category at 60% against 2%": lambda d: strong_category(d, d.chance(0.02), 0.6, 0.02),
    "the brand asked for, at 98% against 3%": lambda d: strong_category(d, d.ad % 4 == 0, 0.98, 0.03),
    "a user who clicks everything": lambda d: d.at(np.where(d.user < 5, 1, d.rate)).log(d.noise(1)),
    "a request's number, with one click each": one_click_each,
    "a stock that is often zero": never_clicked,
}
LEAKS = {
    "a cost that is zero without a click": lambda d: d.log(d.clicks * np.exp(d.noise(0.5))),
    "a dwell time that is blank without one": lambda d: d.log(np.where(d.clicks, np.exp(d.noise(1)), np.nan)),
    "conversions": lambda d: d.log(d.rng.binomial(d.clicks, 0.15) * 1.0),
    "the request's clicks": lambda d: d.log(d.list_clicks * 1.0, "request"),
    "the request's conversions": lambda d: d.log(d.rng.binomial(d.list_clicks, 0.15) * 1.0, "request"),
    "each ad's CTR in the same log": lambda d: d.log(d.ctr(d.ad), "ad"),
    "that CTR, smoothed": lambda d: d.log(d.ctr(d.ad, prior=20), "ad"),
    "that CTR, in whole percent": lambda d: d.log((100 * d.ctr(d.ad)).round()),
    "each ad's clicks in the same log": lambda d: d.log(d.total(d.ad, d.clicks), "ad"),
    "each user's CTR in the same log": lambda d: d.log(d.ctr(d.user), "request"),
    "the row's CTR, with noise": lambda d: d.log(d.clicks / d.shown * np.exp(d.noise(0.2))),
}
LEAKS_OF_SINGLE_REQUESTS = {
    "a click's id": lambda d: d.log(d.clicks * np.arange(1, d.ad.size + 1).reshape(d.ad.shape)),
    "a landing page, as a category": lambda d: d.log(1 + d.clicks * (1 + d.ad % 5)),
    "a dwell time with noise on every row": lambda d: d.log(d.clicks * (3 + d.noise(1)) + d.noise(0.5)),
    "a dwell time that hovering sets too": lambda d: d.log((d.clicks | d.chance(0.2)) * np.exp(d.noise(1))),
    "the click, wrong in 5% of rows": lambda d: d.log((d.clicks ^ d.chance(0.05)) * 1.0),
    "conversions, a few without a click": lambda d: d.log((d.clicks & d.chance(0.2) | d.chance(3e-4)) * 1.0),
    "an order's value, with noise": lambda d: d.log(d.clicks * d.chance(0.2) * 20 + d.noise(1)),
    "the session's clicks": lambda d: d.log(1.0 * d.list_clicks + d.chance(0.2), "request"),
}
