"""Lays the paper's parameters out for the one scorer, which then computes exactly g(f(q, a))."""

from dataclasses import replace

import numpy as np

from cyp_model.features.arrays import Factors, Link
from cyp_model.features.families import Family
from cyp_model.features.statistics import AD_CODE, AD_FACTORS, statistic_keys
from cyp_model.features.terms import Target
from cyp_model.kernels.hashing import keys_of
from cyp_trainer.builder import KeyedRows, ModelBuilder
from cyp_trainer.paper.calibration import Calibration
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.inputs import AD_WORDS, QUERY_WORDS, Inputs
from cyp_trainer.paper.settings import Parts, Topics

INTERCEPT = Family("global bias", (), Target.LIST, "LB")
POSITIONS = Family("position", (), Target.POSITION, "LB")
QUERY_BIAS = Family("query by position", ("query.id",), Target.POSITION, "LB")
AD_BIAS = Family("ad by position", ("ad.id",), Target.POSITION, "LB")
COEC = Family("ad COEC by position", ("ad.id",), Target.POSITION)
TOPIC_FEATURES = Family("topics by position", ("ad.topics",), Target.POSITION)
INTERACTION = Family("query by ad factors", ("query.id", "ad.factors"), Target.POSITION, "IM")


def lay_out(
    inputs: Inputs, fitted: Descent, coec: np.ndarray, g: Calibration, max_depth: int
) -> ModelBuilder:
    """`coec` has each ad's log COEC. Positions deeper than the log's have no parameters, and add nothing."""
    p = fitted.parameters
    settings = fitted.settings
    lists = inputs.pooled.lists
    queries = keys_of(lists.queries)
    ads = keys_of(lists.ad_ids)
    rank = settings.rank
    has_factors = settings.parts == Parts.LB_FM_IM
    tied = settings.topics in (Topics.TCL, Topics.TCL_REGULARISED)
    link = Link(logistic=False, scale=g.scale, slope=g.slope, shift=g.shift)
    factors = Factors(topics_per_ad=rank, free=rank * has_factors, default_to_topics=tied)
    builder = ModelBuilder(max_depth, lists.schema, link, factors)

    def put(family: Family, keys: np.ndarray, values: np.ndarray) -> None:
        used = np.flatnonzero(values.any(1))
        if len(used):
            missing = family.target.width(max_depth) - values.shape[1]
            builder.weights[family] = KeyedRows(keys[used], np.pad(values[used], ((0, 0), (0, missing))))

    # Every list fills the first position, so a bias there is shared by all lists of the query.
    query_bias = p.query_bias + np.outer(g.query_bias, np.arange(len(p.position)) == 0)
    put(INTERCEPT, INTERCEPT.keys(), p.intercept[None])
    put(POSITIONS, POSITIONS.keys(), p.position[None])
    put(QUERY_BIAS, QUERY_BIAS.keys(queries), query_bias)
    put(AD_BIAS, AD_BIAS.keys(ads), p.ad_bias)
    put(QUERY_WORDS, inputs.query_word_keys, (p.query_word + g.query_word)[:, None])
    put(AD_WORDS, inputs.ad_word_keys, p.ad_word.T)
    put(COEC, COEC.keys(ads), np.outer(coec, p.coec))
    put(TOPIC_FEATURES, TOPIC_FEATURES.keys(np.arange(rank)), p.topic.T[:rank])
    if has_factors:
        positional = (p.query_factors[:, None] + p.deviations)[..., :rank].transpose(0, 2, 1)
        keys = INTERACTION.keys(queries[:, None], np.arange(rank)[None]).ravel()
        put(INTERACTION, keys, positional.reshape(len(keys), -1))
        if settings.topics != Topics.TCL:
            builder.statistics["factors"] = KeyedRows(statistic_keys(AD_FACTORS, ads), p.ad_factors[:, :rank])
    coding = fitted.coding
    if coding:
        dictionary = np.column_stack([coding.dictionary[:, :rank], coding.background])
        builder.topics = replace(inputs.topics, dictionary=dictionary)
        builder.statistics["codes"] = KeyedRows(statistic_keys(AD_CODE, ads), p.codes[:, :rank])
    return builder
