"""The marketplace's users. Logs tell their segment, interests and membership, and hide the rest."""

from dataclasses import dataclass

import numpy as np

from cyp_trainer.simulator.advertisers import MarketAds
from cyp_trainer.simulator.products import PRODUCTS_PER_CATEGORY

ANONYMOUS = 0  # the number of the user who is not signed in: an average one, of whom the log knows nothing
SEGMENTS = ("", "bargain", "casual", "loyal", "premium")
STYLES = ("classic", "eco", "minimal", "playful", "rugged", "sporty")
_SEGMENT_SHARES = (0, 0.3, 0.35, 0.2, 0.15)
_ANONYMOUS_SHARE = 0.15
_SEARCHES_AT_HOME = 0.75


@dataclass(frozen=True, eq=False)
class Shoppers:
    """Each array has a row for each user."""

    segment: np.ndarray  # a place in SEGMENTS
    interests: np.ndarray  # a bit for each of STYLES
    member: np.ndarray  # 0 or 1; NaN for ANONYMOUS
    activity: np.ndarray  # relative number of searches
    propensity: np.ndarray  # to click, in log odds
    favourite: np.ndarray  # an advertiser
    home: np.ndarray  # that advertiser's category, in which the user mostly searches

    def draw(self, category: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Who makes each search, given its category."""
        user = rng.choice(len(self.activity), len(category), p=self.activity / self.activity.sum())
        at_home = rng.random(len(category)) < _SEARCHES_AT_HOME
        for home in np.unique(self.home[1:]):
            regulars = np.flatnonzero(self.home == home)
            shares = self.activity[regulars] / self.activity[regulars].sum()
            searches = np.flatnonzero(at_home & (category == home))
            user[searches] = rng.choice(regulars, len(searches), p=shares)
        return np.where(rng.random(len(user)) < _ANONYMOUS_SHARE, ANONYMOUS, user)


def make_shoppers(size: int, ads: MarketAds, rng: np.random.Generator) -> Shoppers:
    """ANONYMOUS, and then `size` users."""

    def after(anonymous: float, values: np.ndarray) -> np.ndarray:
        return np.concatenate(([anonymous], values))

    segment = rng.choice(len(SEGMENTS), size, p=_SEGMENT_SHARES)
    liked_ad = rng.integers(len(ads.product), size=size)
    styles = 1 << rng.integers(len(STYLES), size=(2, size))
    return Shoppers(
        segment=after(0, segment),
        interests=after(0, styles[0] | styles[1]),
        member=after(np.nan, rng.random(size) < np.where(segment >= SEGMENTS.index("loyal"), 0.6, 0.2)),
        activity=after(0, rng.lognormal(0, 1.3, size)),
        propensity=after(0, rng.normal(0, 0.45, size)),
        favourite=after(-1, ads.advertiser[liked_ad]),
        home=after(-1, ads.product[liked_ad] // PRODUCTS_PER_CATEGORY),
    )


def spell_interests(bits: int) -> list[str]:
    return [style for place, style in enumerate(STYLES) if bits >> place & 1]
