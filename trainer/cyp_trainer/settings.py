"""What a user can choose about the default model. The defaults need no tuning."""

from dataclasses import dataclass
from enum import StrEnum


class Feature(StrEnum):
    """The groups of families that can be switched on and off one by one."""

    QUERY = "query"
    MATCH = "match"
    PRESENTATION = "presentation"
    TIME = "time"
    HIERARCHY = "hierarchy"
    WORDS = "words"
    NGRAMS = "ngrams"
    TOPICS = "topics"
    NEIGHBOURS = "neighbours"
    DEPTH = "depth"
    SEGMENTS = "segments"
    COEC = "coec"
    MIXTURE = "mixture"
    CONJUNCTIONS = "conjunctions"
    RECENCY = "recency"
    CROSSES = "crosses"
    TREES = "trees"


DEFAULT_FEATURES = frozenset(Feature) - {Feature.SEGMENTS, Feature.COEC, Feature.MIXTURE}


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    max_depth: int | None = None
    features: frozenset[Feature] = DEFAULT_FEATURES
