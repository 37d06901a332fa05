"""Traffic whose clicks follow the base model, unless a test changes their odds."""

from itertools import count

import numpy as np
from scipy.special import expit, logit

from tests.trainer.live.events import NOON, impression


class Audience:
    def __init__(self, market, ranker, searches=60):
        self.now = NOON
        self.searches = [(query, market.pool(query)[:3]) for query in market.queries[:searches]]
        self._ranker = ranker
        self._rates = {}
        self._ids = count()
        self._random = np.random.default_rng(0)

    def traffic(self, size, odds=1.0, hours=1.0, searches=None, **fields):
        """Impressions with their `clicks`. `odds` multiplies those of every slot, or of each in turn."""
        searches = searches or self.searches
        rows = []
        for n in self._random.integers(len(searches), size=size):
            query, ads = searches[n]
            if (query, *ads) not in self._rates:
                self._rates[query, *ads] = logit(self.rates(self._ranker, query, ads))
            with np.errstate(divide="ignore"):
                rates = expit(self._rates[query, *ads] + np.log(odds))
            clicks = (self._random.random(len(ads)) < rates).astype(int).tolist()
            self.now += hours * 3600 / size
            rows.append(impression(f"r{next(self._ids)}", ads, self.now, query, clicks=clicks, **fields))
        return rows

    def rates(self, ranker, query, ads):
        return np.array(ranker.rank(query, [ads], time=NOON).best.click_rates)

    def lift(self, ranker, searches=None):
        """The clicks that a ranker predicts, over those that the base does."""
        searches = searches or self.searches
        predicted = [
            sum(self.rates(each, *search).sum() for search in searches) for each in (ranker, self._ranker)
        ]
        return predicted[0] / predicted[1]
