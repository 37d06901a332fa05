"""Lays the paper's parameters out for the one scorer, which then computes exactly g(f(q, a))."""

from dataclasses import replace

import numpy as np

from cyp_model.features.facts import AD_CODE, AD_FACTORS, fact_keys
from cyp_model.features.families import Family
from cyp_model.features.fields import Field
from cyp_model.kernels.hashing import keys_of
from cyp_model.layout import Target
from cyp_model.tables import Form
from cyp_trainer.blueprint import Blueprint, Rows
from cyp_trainer.paper.calibration import Calibration
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.inputs import AD_WORDS, QUERY_WORDS, Inputs
from cyp_trainer.paper.settings import Parts, Topics

INTERCEPT = Family("global bias", (), Target.LIST, "LB")
POSITIONS = Family("position", (), Target.POSITION, "LB")
QUERY_BIAS = Family("query by position", (Field.QUERY,), Target.POSITION, "LB")
AD_BIAS = Family("ad by position", (Field.AD,), Target.POSITION, "LB")
COEC = Family("ad COEC by position", (Field.AD,), Target.POSITION)
TOPIC_FEATURES = Family("topics by position", (Field.TOPIC,), Target.POSITION)
INTERACTION = Family("query by ad factors", (Field.QUERY, Field.FACTOR), Target.POSITION, "IM")


def lay_out(inputs: Inputs, fitted: Descent, coec: np.ndarray, g: Calibration, max_depth: int) -> Blueprint:
    """`coec` has each ad's log COEC. Positions deeper than the log's have no parameters, and add nothing."""
    p, settings, lists = fitted.parameters, fitted.settings, inputs.pooled.lists
    queries, ads, rank = keys_of(lists.queries), keys_of(lists.ad_ids), settings.rank
    has_factors, tied = (
        settings.parts == Parts.LB_FM_IM,
        settings.topics in (Topics.TCL, Topics.TCL_REGULARISED),
    )
    form = Form(False, g.scale, g.slope, g.shift, rank, rank * has_factors, tied)
    blueprint = Blueprint(max_depth, form)

    def put(family: Family, keys: np.ndarray, values: np.ndarray) -> None:
        used = np.flatnonzero(values.any(1))
        if len(used):
            missing = family.target.span(max_depth)[1] - values.shape[1]
            blueprint.weights[family] = Rows(keys[used], np.pad(values[used], ((0, 0), (0, missing))))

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
            blueprint.facts["factors"] = Rows(fact_keys(AD_FACTORS, ads), p.ad_factors[:, :rank])
    if coding := fitted.coding:
        dictionary = np.column_stack([coding.dictionary[:, :rank], coding.background])
        blueprint.topics = replace(inputs.topics, dictionary=dictionary)
        blueprint.facts["codes"] = Rows(fact_keys(AD_CODE, ads), p.codes[:, :rank])
    return blueprint
