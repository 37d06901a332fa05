"""The default model's feature families. Each has a Gaussian prior whose variance is learned."""

from collections.abc import Collection

from cyp_model.features.families import Family
from cyp_model.features.terms import Target as T
from cyp_trainer.settings import Feature

BIAS = Family("bias", (), T.SLOT, "LB")
POSITION_BIAS = Family("position", (), T.POSITION, "LB")
QUERY = Family("query", ("query.id",), T.SLOT, "LB")
AD = Family("ad", ("ad.id",), T.SLOT, "LB")
MATCH = Family("query x ad", ("query.id", "ad.id"), T.SLOT, "IM")


class Trend(Family):
    """One weight a feature, times the logarithm of the position or the depth.

    Attention falls off smoothly, so a query's few clicks tell more of a slope than of each place alone.
    """


class Banded(Family):
    """Its rare and its common features have priors of their own, as words do."""


class Refinement(Family):
    """It adds detail to another family, which most often needs none."""


WORD_FIELDS = {
    "query.words",
    "query.segments",
    "match.words",
    "text.words",
    "text.title_words",
    "text.bigrams",
    "text.ngrams",
}

POSITION_PRIOR = Family("position prior", (), T.POSITION, "LB")  # fixed, so unseen positions are sane
RIVALRY = Family("rivals' click rates", (), T.RIVALRY)
UNSEEN = Family("unseen query or ad", ("match.unseen",))
TREES = Family("trees", ("match.trees",))

ALWAYS = [
    BIAS,
    POSITION_BIAS,
    Family("position and depth", (), T.CELL, "LB"),
    QUERY,
    AD,
    Trend("query's position trend", ("query.id",), T.POSITION, "LB"),
    Family("query x position", ("query.id",), T.POSITION, "LB"),
    Family("ad x position", ("ad.id",), T.POSITION, "LB"),
    MATCH,
]

OPTIONAL = {
    Feature.QUERY: [
        Family("query length", ("query.length",)),
        Family("query kind", ("query.kind",)),
        Family("query words", ("query.words",)),
        Trend("query words' position trend", ("query.words",), T.POSITION),
    ],
    Feature.MATCH: [
        Family("text overlap", ("match.overlap",)),
        Family("text match", ("match.text",)),
        Family("title match", ("match.title",)),
        Family("brand match", ("match.brand",)),
        Family("keyword match", ("match.keyword",)),
        Family("matched words", ("match.words",)),
    ],
    Feature.PRESENTATION: [
        Family("text size", ("text.size",)),
        Family("digits and punctuation", ("text.marks",)),
        Family("title length", ("text.title_length",)),
        Family("body length", ("text.body_length",)),
        Family("placement", ("request[placement]",)),
        Family("device", ("request[device]",)),
        Family("location", ("request[location]",)),
        Family("placement x position", ("request[placement]",), T.CELL),
        Family("device x position", ("request[device]",), T.CELL),
        Trend("placement's position trend", ("request[placement]",), T.POSITION),
        Trend("device's position trend", ("request[device]",), T.POSITION),
        Family("placement x ad", ("request[placement]", "ad.id")),
        Family("device x domain", ("request[device]", "ad[domain]")),
        Family("device x ad", ("request[device]", "ad.id")),
        Family("location x domain", ("request[location]", "ad[domain]")),
        Family("location x ad", ("request[location]", "ad.id")),
        Family("location x query", ("request[location]", "query.id")),
    ],
    Feature.TIME: [
        Family("weekday", ("time.weekday",)),
        Family("time of day", ("time.daypart",)),
    ],
    Feature.HIERARCHY: [
        Family("category", ("ad[category]",)),
        Family("match type", ("ad[match_type]",)),
        Family("account", ("ad[account]",)),
        Family("domain", ("ad[domain]",)),
        Family("campaign", ("ad[campaign]",)),
        Family("ad group", ("ad[ad_group]",)),
        Family("keyword", ("ad[keyword]",)),
        Family("query x category", ("query.id", "ad[category]"), T.SLOT, "IM"),
        Family("query x domain", ("query.id", "ad[domain]"), T.SLOT, "IM"),
        Family("query x ad group", ("query.id", "ad[ad_group]"), T.SLOT, "IM"),
    ],
    Feature.WORDS: [
        Family("words", ("text.words",)),
        Family("title words", ("text.title_words",)),
        Family("word pairs", ("text.bigrams",)),
    ],
    Feature.NGRAMS: [Family("character n-grams", ("text.ngrams",))],
    Feature.TOPICS: [
        Family("ad topics", ("ad.topics",)),
        Family("query topics", ("query.topics",)),
        Family("topic match", ("match.topics",), T.SLOT, "IM"),
        Family("query topic x ad topic", ("query.topics", "ad.topics"), T.SLOT, "IM"),
        Family("query word x ad topic", ("query.words", "ad.topics"), T.SLOT, "IM"),
        Family("query x ad topic", ("query.id", "ad.topics"), T.SLOT, "IM"),
    ],
    Feature.NEIGHBOURS: [
        Family("neighbours", (), T.PAIR),
        Family("neighbours x brand query", ("query.brand",), T.PAIR),
        Family("adjacent ads", (), T.ADJACENT),
        Family("neighbours of the same kind", (), T.SHARED),
        RIVALRY,
    ],
    Feature.DEPTH: [
        Trend("depth trend", (), T.DEPTH, "LB"),
        Family("brand query x depth", ("query.brand",), T.CELL),
        Trend("query words' depth trend", ("query.words",), T.DEPTH),
        Trend("query's depth trend", ("query.id",), T.DEPTH, "LB"),
        Trend("brand query's depth trend", ("query.id", "query.brand"), T.DEPTH, "LB"),
        Family("query x depth", ("query.id",), T.DEPTH, "LB"),
    ],
    Feature.CONJUNCTIONS: [
        Family("brand match x depth", ("query.brand", "match.brand"), T.CELL),
        Family("text match x query length", ("match.text", "query.length")),
        Family("text match x query kind", ("match.text", "query.kind")),
        Family("text match x topic match", ("match.text", "match.topics")),
        Family("text match x position", ("match.text",), T.POSITION),
    ],
}


def declared_families(features: Collection[Feature]) -> list[Family]:
    return [*ALWAYS, *(family for name, group in OPTIONAL.items() if name in features for family in group)]
