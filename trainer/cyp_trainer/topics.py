"""Learns the dictionary of the Poisson topical coding (the paper's section 5) from ad text alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cyp_model.features.arrays import frozen
from cyp_model.features.lines import Lines
from cyp_model.features.tokens import tokenise_all
from cyp_model.features.topics import improve_code, infer_code
from cyp_model.jit import kernel
from cyp_model.kernels.hashing import pack
from cyp_model.kernels.index import build_index, find_all
from cyp_model.schema import Schema
from cyp_trainer.threads import Span, side_by_side, spans

BACKGROUND_SHARE = 0.3  # the paper's delta
MAX_VOCABULARY = 30_000
MAX_DOCUMENTS = 20_000  # More ads than these hardly change a dictionary.
PASSES = 40
SPAN_DOCUMENTS = 10_000


@dataclass(frozen=True)
class Corpus:
    """Ad n's words are `vocabulary[w] for w in words[starts[n] : starts[n + 1]]`."""

    vocabulary: list[str]
    keys: np.ndarray
    words: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True)
class TopicModel:
    vocabulary: list[str]  # of the first rows. Any others are words that only queries have.
    keys: np.ndarray
    dictionary: np.ndarray  # a row a word: beta for each topic, then delta times the background's

    def top_words(self, count: int = 10) -> list[list[str]]:
        topics = self.dictionary[: len(self.vocabulary), :-1].T
        best = np.argsort(-topics, kind="stable")[:, :count]
        telling = np.take_along_axis(topics, best, axis=1) > 0.01 * topics.max(axis=1, initial=0)[:, None]
        return [
            [self.vocabulary[word] for word in words[kept]] for words, kept in zip(best, telling, strict=True)
        ]


NO_TOPICS = TopicModel([], np.empty(0, np.uint64), np.empty((0, 1), np.float32))


def read_corpus(texts: Sequence[bytes], schema: Schema) -> Corpus:
    """The words of the ads' texts that occur at least twice. `texts` are from `Lines.of_ad`."""
    data, starts = pack(list(map(Lines(schema).words_of, texts)))
    counts, tokens = tokenise_all(data, starts)
    keys, frequency = np.unique(tokens.keys, return_counts=True)
    common = np.argsort(-frequency, kind="stable")[: min(MAX_VOCABULARY, (frequency >= 2).sum())]
    words = find_all(build_index(keys[common], np.arange(len(common))), tokens.keys)
    known = np.flatnonzero(words >= 0)
    example = np.empty(len(common), np.int64)
    example[words[known]] = known
    vocabulary = [data[tokens.starts[n] : tokens.ends[n]].tobytes().decode() for n in example]
    return Corpus(vocabulary, keys[common], words[known], np.searchsorted(known, np.cumsum([0, *counts])))


def learn_topics(corpus: Corpus, count: int, seed: int) -> TopicModel:
    """Alternates multiplicative steps on the codes and the dictionary, which stays on the simplex."""
    rng = np.random.default_rng(seed)
    size = len(corpus.vocabulary)
    documents = rng.permutation(np.flatnonzero(np.diff(corpus.starts)))[:MAX_DOCUMENTS]
    if size == 0 or count == 0:
        return NO_TOPICS
    frequency = np.bincount(corpus.words, minlength=size) / len(corpus.words)
    dictionary = np.empty((size, count + 1), np.float32)
    dictionary[:, -1] = BACKGROUND_SHARE * frequency
    usage = frequency[:, None] * rng.uniform(0.5, 1.5, (size, count))
    for topic, document in enumerate(_unlike_documents(corpus, documents, count)):
        words = corpus.words[corpus.starts[document] : corpus.starts[document + 1]]
        usage[words, topic] += 1 / len(words)
    codes = np.full((len(documents), count), 1 / count, np.float32)
    for _ in range(PASSES):
        usage += 1e-8 * usage.sum(0) + 1e-12
        dictionary[:, :-1] = usage / usage.sum(0)
        usage_of = partial(_topic_usage, frozen(dictionary), corpus.words, corpus.starts, documents, codes)
        usage = np.sum(side_by_side(usage_of, spans(len(documents), SPAN_DOCUMENTS)), axis=0)
    return TopicModel(corpus.vocabulary, corpus.keys, dictionary)


def _unlike_documents(corpus: Corpus, documents: np.ndarray, count: int) -> list[int]:
    """Seeds for the topics, chosen to share few words, so that two seldom start on one subject."""
    used = np.zeros(len(corpus.vocabulary))
    seeds = []
    for topic in range(count):
        tried = documents.take(range(20 * topic, 20 * topic + 20), mode="wrap")
        words = [corpus.words[corpus.starts[n] : corpus.starts[n + 1]] for n in tried]
        best = int(np.argmin([used[own].mean() for own in words]))
        used[words[best]] = 1
        seeds.append(tried[best])
    return seeds


@kernel
def _topic_usage(
    dictionary: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    documents: np.ndarray,
    codes: np.ndarray,
    span: Span,
) -> np.ndarray:
    """Improves each code, and counts how often each topic is expected to have produced each word."""
    topics = codes.shape[1]
    usage = np.zeros((len(dictionary), topics), np.float32)
    pull = np.empty(topics, np.float32)
    for n in range(span[0], span[1]):
        document = documents[n]
        own = words[starts[document] : starts[document + 1]]
        code = codes[n]
        improve_code(dictionary, own, code, pull)
        for word in own:
            beta = dictionary[word]
            used = usage[word]
            rate = beta[topics]
            for k in range(topics):
                rate += code[k] * beta[k]
            share = np.float32(1) / rate
            for k in range(topics):
                used[k] += share * code[k] * beta[k]
    return usage


@kernel
def _infer_codes(dictionary: np.ndarray, words: np.ndarray, starts: np.ndarray) -> np.ndarray:
    codes = np.empty((len(starts) - 1, dictionary.shape[1] - 1), np.float32)
    pull = np.empty(codes.shape[1], np.float32)
    for n in range(len(codes)):
        infer_code(dictionary, words[starts[n] : starts[n + 1]], codes[n], pull)
    return codes


def infer_codes(topics: TopicModel, corpus: Corpus) -> np.ndarray:
    """Each ad's whole code, as the service infers it before it keeps the largest entries."""
    return _infer_codes(frozen(topics.dictionary), corpus.words, corpus.starts)
