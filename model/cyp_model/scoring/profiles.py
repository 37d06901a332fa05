"""The first two stages of scoring: encode each ad once, then give each a profile for the search."""

from typing import Any

import numpy as np

from cyp_model.features.ad import describe_ad
from cyp_model.features.bag import Bag, cross
from cyp_model.features.fields import Level
from cyp_model.features.match import describe_match, query_is_new
from cyp_model.features.records import RECORD
from cyp_model.features.search import describe_search
from cyp_model.features.workspace import new_workspace
from cyp_model.index import find
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.layout import AD_WIDTH, IS_BRAND, TEXT_MATCH, WIDTH
from cyp_model.tables import Tables


@leaf
def add_weights(tables: Tables, level: Any, bag: Bag, profile: np.ndarray) -> None:
    for n in range(tables.levels[level + 0], tables.levels[level + 1]):
        family = tables.families[n]
        for entry in cross(bag, family.salt, family.fields):
            row = find(tables.weight_index, bag.keys[entry])
            if row >= 0:
                for k in range(family.width):
                    profile[family.start + k] += bag.values[entry] * tables.weights[row + k]


@kernel
def encode_ads(tables: Tables, keys: np.ndarray, lines: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A record for each ad, from its id's key and its packed `ad_line`."""
    records, work = np.zeros(len(keys), RECORD), new_workspace()
    for n in range(len(keys)):
        describe_ad(tables, work, keys[n], lines[starts[n] : starts[n + 1]], records[n])
        add_weights(tables, Level.AD, work.bag, records[n].profile[:])
    return records


@kernel
def build_profiles(
    tables: Tables, line: np.ndarray, time: int, records: np.ndarray
) -> tuple[np.ndarray, bool]:
    """A profile for each record and, in a last row, the search's own. Also whether the query is new."""
    profiles, work = np.zeros((len(records) + 1, WIDTH), np.float32), new_workspace()
    search = profiles[len(records)]
    describe_search(tables, work, line, time)
    add_weights(tables, Level.SEARCH, work.bag, search)
    for n in range(len(records)):
        profile, record = profiles[n], records[n]
        for k in range(WIDTH):
            profile[k] = search[k]
        for k in range(AD_WIDTH):
            profile[k] += record.profile[k]
        profile[IS_BRAND], profile[TEXT_MATCH] = describe_match(tables, work, record, ZERO)
        add_weights(tables, Level.MATCH, work.bag, profile)
    return profiles, query_is_new(tables, work)
