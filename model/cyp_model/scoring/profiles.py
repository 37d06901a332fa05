"""The first two stages of scoring: encode each ad once, then give each a profile for the search."""

import numpy as np

from cyp_model.features.ad import describe_ad
from cyp_model.features.fields import Level
from cyp_model.features.match import describe_match, expect_matches, query_is_new
from cyp_model.features.records import RECORD
from cyp_model.features.search import describe_search
from cyp_model.features.workspace import new_workspace
from cyp_model.jit import ZERO, kernel
from cyp_model.layout import AD_WIDTH, IS_BRAND, TEXT_MATCH, WIDTH
from cyp_model.scoring.lookups import flush, new_queue, queue_weights
from cyp_model.tables import Tables


@kernel
def encode_ads(tables: Tables, keys: np.ndarray, lines: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A record for each ad, from its id's key and its packed `ad_line`."""
    records, work = np.zeros(len(keys), RECORD), new_workspace()
    queue = new_queue(np.zeros(len(keys) * AD_WIDTH, np.float32))
    for n in range(len(keys)):
        describe_ad(tables, work, keys[n], lines[starts[n] : starts[n + 1]], records[n])
        queue_weights(tables, Level.AD, work.bag, queue, n * AD_WIDTH)
    flush(tables, queue)
    for n in range(len(keys)):
        for k in range(AD_WIDTH):
            records[n].profile[k] = queue.sums[n * AD_WIDTH + k]
    return records


@kernel
def build_profiles(
    tables: Tables, line: np.ndarray, time: int, records: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A profile for each record and, in a last row, the search's own. Also whether the query is new."""
    count, work = len(records), new_workspace()
    queue = new_queue(np.zeros((count + 1) * WIDTH, np.float32))
    profiles = queue.sums.reshape((count + 1, WIDTH))
    describe_search(tables, work, line, time)
    expect_matches(tables, work, records)
    queue_weights(tables, Level.SEARCH, work.bag, queue, count * WIDTH)
    for n in range(count):
        profiles[n, IS_BRAND], profiles[n, TEXT_MATCH] = describe_match(tables, work, records[n], ZERO)
        queue_weights(tables, Level.MATCH, work.bag, queue, n * WIDTH)
    flush(tables, queue)
    for n in range(count):
        profile, search = profiles[n], profiles[count]
        for k in range(WIDTH):
            profile[k] += search[k]
        for k in range(AD_WIDTH):
            profile[k] += records[n].profile[k]
    return profiles, query_is_new(tables, work)
