"""What the ads' text tells the rivals that use features."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from cyp_model.features.tokens import words
from cyp_model.lists import Lists
from cyp_model.schema.domains import brand_of, host_of
from cyp_trainer.coec import coec
from cyp_trainer.rivals.slots import UNSEEN, Slots
from cyp_trainer.rivals.training import Training, codes_of

RIDGE = 2.0


def _bags(texts: Iterable[list[str]], codes: Mapping[str, int]) -> sparse.csr_array:
    rows = [sorted({codes[word] for word in text if word in codes}) for text in texts]
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.array([code for row in rows for code in row], int)
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(rows), len(codes) + 1))


class AdText:
    def __init__(self, training: Training) -> None:
        texts = [words(f"{ad.title or ''} {ad.body or ''}") for ad in training.ads]
        brands = [words(brand_of(host_of(ad.domain or ""))) for ad in training.ads]
        self._codes = codes_of(word for text in texts + brands for word in text)
        self._words = _bags(texts, self._codes)
        self._brands = _bags(brands, self._codes)
        weighted = self._words * (1 + np.log((1 + len(texts)) / (1 + self._words.sum(0))))
        self._tf_idf = (weighted / np.sqrt((weighted**2).sum(1)).clip(1)[:, None]).tocsr()

    def query_match(self, slots: Slots, lists: Lists) -> list[np.ndarray]:
        """The query's length, its share found in the ad, and whether it names this brand, or any."""
        texts = [words(query) for query in lists.queries]
        query = lists.query[slots.row]
        terms = _bags(texts, self._codes)[query]
        length = np.array([len(set(text)) for text in texts])[query]
        return [
            length,
            (terms * self._words[slots.ad]).sum(1) / length.clip(1),
            (terms * self._brands[slots.ad]).sum(1),
            (terms @ self._brands.sum(0)).clip(max=1),
        ]

    def relations(self, slots: Slots) -> list[np.ndarray]:
        """For each of `slots.neighbours()`: the Jaccard likeness of their words, and a shared advertiser."""
        upper, lower = slots.neighbours()
        size = self._words.sum(1)[slots.ad]
        shared = (self._words[slots.ad[upper]] * self._words[slots.ad[lower]]).sum(1)
        advertiser = slots.advertiser[upper]
        return [
            shared / (size[upper] + size[lower] - shared).clip(1),
            1.0 * ((advertiser == slots.advertiser[lower]) & (advertiser != UNSEEN)),
        ]

    def lift(self, ad: np.ndarray, clicks: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Every ad's log COEC as a ridge regression on its words predicts it."""
        clicks = np.bincount(ad, clicks, self._tf_idf.shape[0])
        expected = np.bincount(ad, expected, len(clicks))
        trust = np.sqrt(expected / (expected + 10))
        lift = np.log(coec(clicks, expected, prior_clicks=1))
        lift -= (trust**2 @ lift) / max(trust @ trust, 1e-9)
        design = (self._tf_idf * trust[:, None]).tocsr()
        return self._tf_idf @ lsqr(design, trust * lift, RIDGE**0.5, atol=1e-3, btol=1e-3)[0]
