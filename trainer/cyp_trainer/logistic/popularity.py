"""Lets an id's prior mean depend on how often it was shown, since small advertisers are unlike large ones.

The fit sees that as one more family, with the id's popularity as its feature. Afterwards its effect is added
to each id's own weight, so serving does no more work.
"""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import csr_array

from cyp_model.features.families import Family
from cyp_model.features.terms import Target
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.families import Banded, Refinement
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.weight_update import WeightGroup

# A user's own categories count as ids too.
IDS = {"ad[account]", "ad[domain]", "ad[campaign]", "ad[ad_group]", "ad[keyword]"}
LEAST_IDS = 200  # Fewer have weights enough of their own.
_BENDS = np.log([1, 32, 1024, np.inf])  # Popularity is the logarithm of the impressions, in three pieces.


class Popularity:
    def __init__(
        self, examples: Examples, encoded: EncodedLog, features: Mapping[Family, FeatureMatrix]
    ) -> None:
        log = examples.log
        impressions = (log.impressions * ~examples.held_out)[log.lists.list_of_slot]
        self.features: dict[Family, FeatureMatrix] = {}
        self._by_key: dict[Family, tuple[Family, np.ndarray]] = {}
        if examples.thinning:  # A count would then give away whether its lists had clicks.
            return
        for family, (keys, matrix) in features.items():
            is_id = isinstance(family, Banded) or (len(family.fields) == 1 and family.fields[0] in IDS)
            if not is_id or family.target != Target.SLOT or len(keys) < LEAST_IDS:
                continue
            by_row = np.bincount(encoded.row_of_slot[family.stage], impressions, matrix.shape[0])
            logarithms = np.log(np.maximum(by_row @ matrix, 1))
            pieces = (np.clip(logarithms[:, None], _BENDS[:-1], _BENDS[1:]) - _BENDS[:-1]).astype(np.float32)
            own = Refinement(f"popularity of {family.name}", family.fields)
            self.features[own] = FeatureMatrix(own.keys(np.arange(3)), csr_array(matrix @ pieces))
            self._by_key[family] = (own, pieces)

    def prior_means(self, family: Family, groups: list[WeightGroup]) -> np.ndarray | None:
        """For each of the family's keys, or None if popularity does not matter to it."""
        if family not in self._by_key:
            return None
        own, pieces = self._by_key[family]
        means = (pieces[:, group.used] @ group.weights[:, MEAN] for group in groups if group.family == own)
        return next(means, None)
