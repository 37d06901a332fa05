"""What a model remembers besides weights. A fact's key is a field's key, mixed with the kind of fact."""

import numpy as np

from cyp_model.features.families import salt_of
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix, mix_all
from cyp_model.kernels.index import expect, find

SEEN_QUERY = salt_of("seen query")
SEEN_AD = salt_of("seen ad")
SEEN_MATCH = salt_of("seen match")  # keyed by query ^ mix(ad)
SEEN_ADVERTISER = salt_of("seen advertiser")  # a domain, ad group, campaign or account with clicks history
BRAND = salt_of("brand")
PHRASE = salt_of("phrase")  # its probability
AD_CODE = salt_of("ad code")  # a topic code that clicks shaped; it replaces the inferred one
AD_FACTORS = salt_of("ad factors")


@leaf
def find_fact(index: np.ndarray, kind: np.uint64, key: np.uint64) -> int:
    return find(index, mix(kind ^ key))


@leaf
def expect_fact(index: np.ndarray, kind: np.uint64, key: np.uint64) -> None:
    expect(index, mix(kind ^ key))


def fact_keys(kind: np.uint64, keys: np.ndarray) -> np.ndarray:
    return mix_all(kind ^ keys)
