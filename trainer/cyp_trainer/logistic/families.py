"""The default model's feature families. Each has a Gaussian prior whose variance is learned."""

from collections.abc import Collection

from cyp_model.features.families import Family
from cyp_model.features.fields import Field as F
from cyp_model.layout import Target as T
from cyp_trainer.settings import Feature

BIAS = Family("bias", (), T.SLOT, "LB")
POSITION_BIAS = Family("position", (), T.POSITION, "LB")


class Trend(Family):
    """One weight a feature, times the logarithm of the position or the depth.

    Attention falls off smoothly, so a query's few clicks tell more of a slope than of each place alone.
    """


WORD_FIELDS = {F.QUERY_WORD, F.SEGMENT, F.MATCHED_WORD, F.WORD, F.TITLE_WORD, F.BIGRAM, F.NGRAM}

POSITION_PRIOR = Family("position prior", (), T.POSITION, "LB")  # fixed, so unseen positions are sane
RIVALRY = Family("rivals' click rates", (), T.RIVALRY)
NOVELTY = Family("novelty", (F.NOVELTY,))

ALWAYS = [
    BIAS,
    POSITION_BIAS,
    Family("position and depth", (), T.CELL, "LB"),
    Family("query", (F.QUERY,), T.SLOT, "LB"),
    Family("ad", (F.AD,), T.SLOT, "LB"),
    Trend("query's position trend", (F.QUERY,), T.POSITION, "LB"),
    Family("query x position", (F.QUERY,), T.POSITION, "LB"),
    Family("ad x position", (F.AD,), T.POSITION, "LB"),
    Family("query x ad", (F.QUERY, F.AD), T.SLOT, "IM"),
]

OPTIONAL = {
    Feature.QUERY: [
        Family("query length", (F.QUERY_LENGTH,)),
        Family("query kind", (F.QUERY_KIND,)),
        Family("query words", (F.QUERY_WORD,)),
        Trend("query words' position trend", (F.QUERY_WORD,), T.POSITION),
    ],
    Feature.MATCH: [
        Family("text overlap", (F.OVERLAP,)),
        Family("text match", (F.TEXT_MATCH,)),
        Family("title match", (F.TITLE_MATCH,)),
        Family("brand match", (F.BRAND_MATCH,)),
        Family("keyword match", (F.KEYWORD_MATCH,)),
        Family("matched words", (F.MATCHED_WORD,)),
    ],
    Feature.PRESENTATION: [
        Family("text size", (F.TEXT_SIZE,)),
        Family("digits and punctuation", (F.MARK,)),
        Family("title length", (F.TITLE_LENGTH,)),
        Family("body length", (F.BODY_LENGTH,)),
        Family("placement", (F.PLACEMENT,)),
        Family("device", (F.DEVICE,)),
        Family("location", (F.LOCATION,)),
        Family("placement x position", (F.PLACEMENT,), T.CELL),
        Family("device x position", (F.DEVICE,), T.CELL),
        Family("placement x ad", (F.PLACEMENT, F.AD)),
        Family("device x domain", (F.DEVICE, F.DOMAIN)),
        Family("device x ad", (F.DEVICE, F.AD)),
        Family("location x domain", (F.LOCATION, F.DOMAIN)),
        Family("location x ad", (F.LOCATION, F.AD)),
        Family("location x query", (F.LOCATION, F.QUERY)),
    ],
    Feature.TIME: [
        Family("weekday", (F.WEEKDAY,)),
        Family("time of day", (F.DAYPART,)),
    ],
    Feature.HIERARCHY: [
        Family("category", (F.CATEGORY,)),
        Family("match type", (F.MATCH_TYPE,)),
        Family("account", (F.ACCOUNT,)),
        Family("domain", (F.DOMAIN,)),
        Family("campaign", (F.CAMPAIGN,)),
        Family("ad group", (F.AD_GROUP,)),
        Family("keyword", (F.KEYWORD,)),
        Family("query x category", (F.QUERY, F.CATEGORY), T.SLOT, "IM"),
        Family("query x domain", (F.QUERY, F.DOMAIN), T.SLOT, "IM"),
        Family("query x ad group", (F.QUERY, F.AD_GROUP), T.SLOT, "IM"),
    ],
    Feature.WORDS: [
        Family("words", (F.WORD,)),
        Family("title words", (F.TITLE_WORD,)),
        Family("word pairs", (F.BIGRAM,)),
    ],
    Feature.NGRAMS: [Family("character n-grams", (F.NGRAM,))],
    Feature.TOPICS: [
        Family("ad topics", (F.TOPIC,)),
        Family("query topics", (F.QUERY_TOPIC,)),
        Family("topic match", (F.TOPIC_MATCH,), T.SLOT, "IM"),
        Family("query topic x ad topic", (F.QUERY_TOPIC, F.TOPIC), T.SLOT, "IM"),
        Family("query word x ad topic", (F.QUERY_WORD, F.TOPIC), T.SLOT, "IM"),
        Family("query x ad topic", (F.QUERY, F.TOPIC), T.SLOT, "IM"),
    ],
    Feature.NEIGHBOURS: [
        Family("neighbours", (), T.PAIR),
        Family("neighbours x brand query", (F.BRAND_QUERY,), T.PAIR),
        RIVALRY,
    ],
    Feature.DEPTH: [
        Family("brand query x depth", (F.BRAND_QUERY,), T.CELL),
        Trend("query words' depth trend", (F.QUERY_WORD,), T.DEPTH),
        Trend("query's depth trend", (F.QUERY,), T.DEPTH, "LB"),
        Trend("brand query's depth trend", (F.QUERY, F.BRAND_QUERY), T.DEPTH, "LB"),
        Family("query x depth", (F.QUERY,), T.DEPTH, "LB"),
    ],
    Feature.CONJUNCTIONS: [
        Family("brand match x depth", (F.BRAND_QUERY, F.BRAND_MATCH), T.CELL),
        Family("text match x query length", (F.TEXT_MATCH, F.QUERY_LENGTH)),
        Family("text match x query kind", (F.TEXT_MATCH, F.QUERY_KIND)),
        Family("text match x topic match", (F.TEXT_MATCH, F.TOPIC_MATCH)),
        Family("text match x position", (F.TEXT_MATCH,), T.POSITION),
    ],
    Feature.SEGMENTS: [
        Family("segments", (F.SEGMENT,)),
        Family("segment x domain", (F.SEGMENT, F.DOMAIN), T.SLOT, "IM"),
        Family("segment x ad", (F.SEGMENT, F.AD), T.SLOT, "IM"),
    ],
    Feature.MIXTURE: [
        Family("mixture posterior", (F.POSTERIOR,)),
        Family("imputed COEC", (F.IMPUTED_MEAN,)),
        Family("imputed variance", (F.IMPUTED_VARIANCE,)),
    ],
}

_HISTORIES = [
    (F.QUERY,),
    *[(level,) for level in (F.AD, F.AD_GROUP, F.CAMPAIGN, F.ACCOUNT, F.DOMAIN, F.KEYWORD, F.MATCH_TYPE)],
    *[(F.QUERY, level) for level in (F.AD, F.AD_GROUP, F.DOMAIN, F.KEYWORD, F.LOCATION)],
    (F.QUERY, F.KEYWORD, F.AD),
    *[(F.MATCH_TYPE, level) for level in (F.AD, F.AD_GROUP, F.CAMPAIGN, F.ACCOUNT, F.KEYWORD)],
    (F.MATCH_TYPE, F.KEYWORD, F.AD),
    (F.LOCATION, F.DOMAIN),
]
_SEGMENT_HISTORIES = [(F.SEGMENT,), (F.SEGMENT, F.AD), (F.SEGMENT, F.DOMAIN)]


def declared_families(features: Collection[Feature]) -> list[Family]:
    return [*ALWAYS, *(family for name, group in OPTIONAL.items() if name in features for family in group)]


def declared_histories(features: Collection[Feature]) -> list[Family]:
    """The levels at which clicks and expected clicks are counted."""
    if Feature.COEC not in features and Feature.MIXTURE not in features:
        return []
    levels = [*_HISTORIES, *(_SEGMENT_HISTORIES if Feature.SEGMENTS in features else [])]
    return [Family(" x ".join(field.name.lower() for field in fields), fields) for fields in levels]


def history_families(histories: list[Family], features: Collection[Feature]) -> list[Family]:
    """Each history's quantised COEC and, as conjunctions, that by its evidence and by position."""
    families = []
    for n, history in enumerate(histories if Feature.COEC in features else []):
        name, coec, expected = f"COEC of {history.name}", F.COEC + n, F.EXPECTED_CLICKS + n
        families += [Family(name, (coec,)), Family(f"expected clicks of {history.name}", (expected,))]
        if Feature.CONJUNCTIONS in features:
            families.append(Family(f"{name} x expected clicks", (coec, expected)))
            families.append(Family(f"{name} x position", (coec,), T.POSITION))
    return families
