"""What a model remembers of its log besides weights. A key is a field's key, mixed with the kind."""

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix, mix_all, salt_of
from cyp_model.kernels.index import find, prefetch_key

# These hold no number: they are only there or not.
SEEN_QUERY = salt_of("seen query")
SEEN_AD = salt_of("seen ad")
SEEN_ADVERTISER = salt_of("seen advertiser")  # a domain, ad group, campaign or account
BRAND = salt_of("brand")  # its spelling
BRAND_SITE = salt_of("brand site")  # a registrable domain that clicks have shown to be its brand's

# Keyed by query ^ mix(ad). If the manifest has `relevance`, it holds the log odds that clicks add to that.
SEEN_MATCH = salt_of("seen match")
AD_CODE = salt_of("ad code")  # a topic code that clicks shaped; it replaces the inferred one
AD_FACTORS = salt_of("ad factors")


@leaf
def find_statistic(model: ModelArrays, kind: np.uint64, key: np.uint64) -> int:
    """Where its numbers start in `model.statistics`, or -1."""
    return find(model.statistic_index, mix(kind ^ key))


@leaf
def prefetch_statistic(model: ModelArrays, kind: np.uint64, key: np.uint64) -> None:
    prefetch_key(model.statistic_index, mix(kind ^ key))


def statistic_keys(kind: np.uint64, keys: np.ndarray) -> np.ndarray:
    return mix_all(kind ^ keys)
