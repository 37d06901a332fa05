"""The weights of an overlay. Each is a change to the base model, which fades unless clicks keep it up."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from cyp_model.scoring.overlay import UNTRIED, variance_keys
from cyp_model.stores.learned import Delta
from cyp_trainer.online.list_update import MOST_LOWERED, MOST_RAISED
from cyp_trainer.sorted_keys import KEPT_WHEN_FULL, distinct_features, find_sorted, inserted

NEGLIGIBLE = 1e-6
BELIEF = np.dtype(
    [("mean", "f4"), ("precision", "f4"), ("prior_precision", "f4"), ("half_life", "f4"), ("is_new_ad", "?")],
    align=True,
)


class OverlayWeights:
    def __init__(self, limit: int, new_ad_variance: float) -> None:
        self.beliefs = np.empty(0, BELIEF)
        self.have_all_changed = False
        self._limit = limit
        self.new_ad_variance = new_ad_variance
        self._keys = np.empty(0, np.uint64)  # Sorted.
        self._changed = np.empty(0, bool)

    @property
    def count(self) -> int:
        return len(self._keys)

    @contextmanager
    def changing(
        self, keys: np.ndarray, families: np.ndarray, priors: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Gives each feature's place among some means and precisions, and those. What moves is then kept.

        `keys` and `families` have an item a feature. `priors` gives the BELIEF of new ones from both.
        """
        keys, family_of_key, columns = distinct_features(keys, families)
        beliefs = self.get(keys, lambda is_new: priors(keys[is_new], family_of_key[is_new]))
        means = beliefs["mean"].copy()
        precisions = beliefs["precision"].copy()
        yield columns, means, precisions
        has_moved = (means != beliefs["mean"]) & np.isfinite(means) & np.isfinite(precisions)
        beliefs["mean"] = means
        beliefs["precision"] = precisions
        self.put(keys[has_moved], beliefs[has_moved])

    def get(self, keys: np.ndarray, priors: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A copy of each key's BELIEF. `priors` gives those of the keys that a mask picks as new."""
        places, is_new = find_sorted(self._keys, keys)
        beliefs = np.empty(len(keys), BELIEF)
        beliefs[~is_new] = self.beliefs[places[~is_new]]
        beliefs[is_new] = priors(is_new)
        return beliefs

    def put(self, keys: np.ndarray, beliefs: np.ndarray) -> None:
        """`keys` are sorted and distinct."""
        places, is_new = find_sorted(self._keys, keys)
        self.beliefs[places[~is_new]] = beliefs[~is_new]
        self._changed[places[~is_new]] = True
        if is_new.any():
            self._keys = np.insert(self._keys, places[is_new], keys[is_new])
            self._changed = np.insert(self._changed, places[is_new], True)
            self.beliefs = inserted(self.beliefs, places[is_new], beliefs[is_new])
        if self.count > self._limit:
            best = np.argsort(-self._evidence(), kind="stable")[: int(KEPT_WHEN_FULL * self._limit)]
            self._keep(np.sort(best))

    def fade(self, seconds: float) -> None:
        """Moves each belief towards its prior, as for a weight that drifts at random about zero."""
        beliefs = self.beliefs
        kept = 0.5 ** (seconds / beliefs["half_life"])
        # One that is far from zero is evidently on the move. So it follows a sale, and is steady otherwise.
        drift = (1 - kept**2) * (1 / beliefs["prior_precision"] + beliefs["mean"] ** 2)
        beliefs["precision"] = 1 / (kept**2 / beliefs["precision"] + drift)
        beliefs["mean"] *= kept
        self._keep(np.flatnonzero(self._evidence() > NEGLIGIBLE))

    def change_new_ad_variance(self, variance: float) -> None:
        """Weighs what each new ad has shown so far against the new prior."""
        places = np.flatnonzero(self.beliefs["is_new_ad"])
        ads = self.beliefs[places]
        prior_variances = 1 / ads["prior_precision"] + (variance - self.new_ad_variance)
        prior_precisions = 1 / prior_variances.clip(NEGLIGIBLE)
        precisions = prior_precisions + (ads["precision"] - ads["prior_precision"]).clip(0)
        means = ads["mean"] * ads["precision"] / precisions
        # A slot's limits are for all its weights, so only more feedback takes this one past half of them.
        lowest = np.minimum(ads["mean"], -MOST_LOWERED / 2)
        highest = np.maximum(ads["mean"], MOST_RAISED / 2)
        self.beliefs["mean"][places] = means.clip(lowest, highest)
        self.beliefs["precision"][places] = precisions
        self.beliefs["prior_precision"][places] = prior_precisions
        self._changed[places] = True
        self.new_ad_variance = variance

    def take_changes(self, whole: bool) -> Delta:
        """Every weight, or those that changed since the last call, with the variances of their new ads."""
        picked = np.flatnonzero(self._changed | whole)
        self._changed[:] = False
        self.have_all_changed = False
        new_ads = picked[self.beliefs["is_new_ad"][picked]]
        learned = self.beliefs["precision"][new_ads] - self.beliefs["prior_precision"][new_ads]
        keys = np.append(self._keys[picked], variance_keys(self._keys[new_ads]))
        values = np.append(self.beliefs["mean"][picked], 1 / (1 / self.new_ad_variance + learned.clip(0)))
        if whole:
            keys = np.append(keys, UNTRIED)
            values = np.append(values, np.float32(self.new_ad_variance))
        order = np.argsort(keys, kind="stable")  # That sort is quick on keys that are nearly in order.
        return Delta(keys[order], values[order])

    def _evidence(self) -> np.ndarray:
        """How much each weight has seen, and 1 more for one that has clearly moved.

        A click moves a mean far more than its absence does, so to keep the largest means would raise rates.
        """
        beliefs = self.beliefs
        has_moved = beliefs["prior_precision"] * beliefs["mean"] ** 2 > 1
        return abs(np.log(beliefs["precision"] / beliefs["prior_precision"])) + has_moved

    def _keep(self, places: np.ndarray) -> None:
        self._keys = self._keys[places]
        self.beliefs = self.beliefs.take(places)
        self._changed = self._changed[places]
        self.have_all_changed = True
