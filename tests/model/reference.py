"""The scorer's stages, written plainly and slowly. The kernels must agree with these."""

import itertools
import math
import re

import numpy as np

from cyp_model.features import topics
from cyp_model.schema.text import normalise

_SPACELESS = "\u0e00-\u0eff\u3040-\u30fa\u30fc-\u9fff"
_WORD = re.compile(f"[{_SPACELESS}]|[^\\W_{_SPACELESS}]+")


def words(text):
    return _WORD.findall(normalise(text))


def key(text):
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def topic_code(dictionary, rows, steps=topics.STEPS):
    beta, background = dictionary[rows, :-1].astype(float), dictionary[rows, -1]
    code = np.full(beta.shape[1], 1 / beta.shape[1])
    for _ in range(steps):
        code *= (1 / (beta @ code + background)) @ beta / (len(rows) * (1 + 2 * topics.PENALTY * code))
    return code


def segment_confidences(query_words, chances):
    """By trying every way to cut the query."""
    confidences, total = {}, 0.0
    for cuts in itertools.product((False, True), repeat=len(query_words) - 1):
        ends = [0, *(n + 1 for n, cut in enumerate(cuts) if cut), len(query_words)]
        phrases = [tuple(query_words[start:end]) for start, end in itertools.pairwise(ends)]
        chance = math.prod(chances.get(phrase, 0.0) for phrase in phrases)
        total += chance
        for phrase in phrases:
            confidences[phrase] = confidences.get(phrase, 0.0) + chance
    return {phrase: chance / total for phrase, chance in confidences.items()}


def ad_words(ad):
    return set(words(f"{ad.title or ''} {ad.body or ''}"))


def text_match(query, ad):
    return sum(word in ad_words(ad) for word in words(query)) / len(words(query))


def is_brand(query, ad):
    runs = {"".join(words(query)[a:b]) for a in range(8) for b in range(a + 1, 8)}
    return ad.domain.split(".")[0].replace("-", "") in runs


def pair_measures(query, ad, other):
    """Without topics."""
    likeness = len(ad_words(ad) & ad_words(other)) / len(ad_words(ad) | ad_words(other))
    same = [ad.domain == other.domain, ad.account == other.account]
    return np.array([likeness, likeness**2, 0, *same, is_brand(query, other), text_match(query, other)])


def click_rates(scores, above, below):
    alone = 1 / (1 + np.exp(-np.array(scores)))
    shifted = [
        score + above * alone[:i].sum() + below * alone[i + 1 :].sum() for i, score in enumerate(scores)
    ]
    return 1 / (1 + np.exp(-np.array(shifted)))
