"""Decides which domains are brands. Anyone can register one that spells a query, so clicks must show it.

On the queries that spell it, a brand's ads get more clicks than their rivals would in the same places. A
domain that was never shown on one must have earned more clicks elsewhere than it could take from them.
"""

import numpy as np

from cyp_model.features import statistics
from cyp_model.features.scratch import new_scratch
from cyp_model.features.search import spell_query
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.hashing import Strings, pack_texts
from cyp_model.kernels.index import number_keys
from cyp_trainer.builder import ModelBuilder, key_set
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import ReferenceRates, clicks_by_slot, coec
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.keyed_sums import KeyedSums
from cyp_trainer.logistic.examples import Examples

LEAST_SCORE = 3.0  # in standard errors


def learn_brands(builder: ModelBuilder, examples: Examples, encoded: EncodedLog, sites: np.ndarray) -> None:
    """`sites` has the key of each ad's registrable domain, or 0."""
    if not sites.any():
        return
    builder.statistics["brand sites"] = key_set(statistics.BRAND_SITE, sites)  # to see which are spelt
    encoded.ad_features([])
    encoded.match_features([])
    spellings = encoded.ads.records["brand"][: len(sites)]  # The rest are later editions.

    log = examples.log
    fitted = ~examples.held_out[log.lists.list_of_slot]
    spelt = fitted & (encoded.measures.is_brand[encoded.match_of_slot] > 0)
    clicks = clicks_by_slot(log) * fitted
    excess = (clicks - _clicks_of_a_rival(log, clicks, spelt, fitted & ~spelt)) * spelt
    site, distinct = number_keys(sites)
    site_of_slot = site[log.lists.ad]

    # Unless such domains gain as a whole, those that seem to have only been lucky.
    stand_out = excess.sum() > LEAST_SCORE * np.sqrt(clicks @ spelt)
    beats_rivals = np.bincount(site_of_slot, excess, len(distinct))[site] > 0
    is_tried = np.bincount(site_of_slot, spelt, len(distinct))[site] > 0
    earned = np.bincount(site_of_slot, clicks, len(distinct))[site]
    at_stake = _clicks_on_queries(log, clicks, spellings)
    is_brand = stand_out & np.where(is_tried, beats_rivals, earned > at_stake) & (sites != 0)
    builder.statistics["brand sites"] = key_set(statistics.BRAND_SITE, sites[is_brand])
    builder.statistics["brands"] = key_set(statistics.BRAND, spellings[is_brand])


def _clicks_of_a_rival(
    log: ClickLog, clicks: np.ndarray, spelt: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """(slots,): by place, by how rivals do on all the queries that spell a domain, and then on this one."""
    of_slot = log.lists.list_of_slot
    query = log.lists.query[of_slot]
    impressions = log.slot_impressions
    place = (log.lists.position, log.lists.depth[of_slot])
    expected = impressions * ReferenceRates(*place, clicks * rivals, impressions * rivals).at(*place)
    beside_them = rivals & (np.bincount(query, spelt) > 0)[query]
    expected *= coec(clicks @ beside_them, expected @ beside_them)
    return expected * coec(np.bincount(query, clicks * rivals), np.bincount(query, expected * rivals))[query]


def _clicks_on_queries(log: ClickLog, clicks: np.ndarray, spellings: np.ndarray) -> np.ndarray:
    """For each of `spellings`, the clicks on all the queries that spell it."""
    lists = log.lists
    by_query = np.bincount(lists.query[lists.list_of_slot], clicks, len(lists.queries))
    spelt, query = _spellings(pack_texts(lists.queries))
    return KeyedSums.of(spelt, by_query[query]).get(spellings)[:, 0]


@kernel
def _spellings(queries: Strings) -> tuple[np.ndarray, np.ndarray]:
    """Every brand that these queries could name, and the number of the query that does."""
    scratch = new_scratch(ZERO + 1)
    found = []
    numbers = []
    for n in range(len(queries.starts) - 1):
        spell_query(scratch, queries.data[queries.starts[n] : queries.starts[n + 1]])
        for spelling in scratch.spellings:
            if spelling == 0:
                break
            found.append(spelling)
            numbers.append(n)
    return np.array(found), np.array(numbers)
