"""Learns topics that are the subjects of searches, from the words of ads that answer the same queries.

Topics of ad text alone are mostly sales phrases, such as "free delivery", which tell nothing of what an ad
sells. Nor can they read a query that has its own word for the thing.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from cyp_model.features.lines import search_text
from cyp_model.features.tokens import tokenise_all
from cyp_model.kernels.hashing import pack
from cyp_model.kernels.index import number_keys
from cyp_trainer.randomness import random_for
from cyp_trainer.topics import BACKGROUND_SHARE, MAX_VOCABULARY, Corpus, TopicModel, infer_codes, learn_topics

MAX_QUERIES = 50_000  # More than these hardly change a dictionary.
LARGEST_QUERIES = 200  # by their number of ads. A word that only one query has counts only for these.
DOCUMENT_LENGTH = 24  # words, drawn from a query's ads
LEAST_LIFT = 1.5  # A subject's word recurs among a query's ads this many times as often as by chance.
LEAST_AGREEMENT = 0.2  # among the codes of the queries that have a word, where 1 is full and 0 is chance
SAME_SUBJECT = 0.85  # the overlap of two topics' words (Bhattacharyya's coefficient)


def learn_subjects(
    ads: Corpus, queries: list[str], answers: csr_array, count: int, seed: int
) -> TopicModel | None:
    """At most `count` topics, or None if the log shows no two subjects.

    `answers` is (queries, ads): about 1 where an ad was shown for a query, and more if users liked it.
    """
    ad_count = np.diff(answers.indptr)
    rows = np.argsort(-ad_count, kind="stable")[: min(MAX_QUERIES, np.count_nonzero(ad_count > 1))]
    ad_words = _bags(ads.words, ads.starts, len(ads.keys))
    word_shares = (answers[rows] @ ad_words).multiply(_coherence(answers[rows], ad_words)).tocsr()
    word_shares.eliminate_zeros()
    has_words = np.diff(word_shares.indptr) > 0
    rows = rows[has_words]
    word_shares = word_shares[has_words]
    if len(rows) < 2:
        return None

    word_shares = word_shares.multiply(1 / word_shares.sum(axis=1)[:, None]).tocsr()
    documents = _documents(ads, word_shares, seed)
    codes = infer_codes(learn_topics(documents, min(count, len(rows)), seed), documents)
    codes = _merge_alike(codes / codes.sum(axis=1, keepdims=True), word_shares)
    if codes.shape[1] < 2:
        return None

    query_keys, query_usage = _usage_by_queries([queries[row] for row in rows], codes)
    word, keys = number_keys(np.concatenate((ads.keys, query_keys)))
    usage = np.zeros((len(keys), codes.shape[1]))
    np.add.at(usage, word, np.vstack((word_shares.T @ codes, query_usage)))
    dictionary = np.column_stack((usage / usage.sum(axis=0), BACKGROUND_SHARE * usage.sum(1) / usage.sum()))
    dictionary[dictionary < 1e-30] = 0  # Denormal numbers are slow.
    kept = dictionary[:, -1] > 0
    # The ads' words come first. Those that only queries have stay hashes.
    vocabulary = [spelling for spelling, is_kept in zip(ads.vocabulary, kept, strict=False) if is_kept]
    return TopicModel(vocabulary, keys[kept], dictionary[kept].astype(np.float32))


def _bags(words: np.ndarray, starts: np.ndarray, size: int) -> csr_array:
    """(texts, size): 1 where a text has a word."""
    bags = csr_array((np.ones(len(words)), words, starts), (len(starts) - 1, size), copy=True)
    bags.sum_duplicates()
    return bags.sign()


def _coherence(answers: csr_array, ad_words: csr_array) -> np.ndarray:
    """For each word: if one ad of a query has it, the chance that another does, beyond what any ad has."""
    total = answers.sum(axis=1)
    weight = answers @ ad_words
    with_itself = ad_words.T @ answers.power(2).sum(axis=0)
    others = weight.T @ total - with_itself
    recurs = weight.power(2).sum(axis=0) - with_itself
    by_chance = others * weight.sum(axis=0) / max(total.sum(), 1)
    return (recurs - by_chance) / (others - by_chance + 10) * (recurs > LEAST_LIFT * by_chance + 1)


def _documents(ads: Corpus, word_shares: csr_array, seed: int) -> Corpus:
    """A document for each query, drawn evenly from its row of `word_shares`, which adds up to 1."""
    size = word_shares.shape[0]
    steps = np.arange(DOCUMENT_LENGTH) + random_for("subjects", seed).uniform(0.01, 0.99, (size, 1))
    draws = np.arange(size)[:, None] + steps / DOCUMENT_LENGTH
    words = word_shares.indices[np.searchsorted(np.cumsum(word_shares.data), draws.ravel())]
    return Corpus(ads.vocabulary, ads.keys, words.astype(np.int64), np.arange(size + 1) * DOCUMENT_LENGTH)


def _merge_alike(codes: np.ndarray, word_shares: csr_array) -> np.ndarray:
    """Spare topics split a subject, and then an ad and its query may land in different parts."""
    usage = word_shares.T @ codes
    roots = np.sqrt(usage / usage.sum(axis=0))
    count, subject = connected_components(roots.T @ roots > SAME_SUBJECT)
    return codes @ np.eye(count)[subject]


def _usage_by_queries(queries: list[str], codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the queries' words that have a subject, and (words, topics): how much each uses each."""
    counts, tokens = tokenise_all(*pack([search_text(query, ()) for query in queries]))
    words, keys = number_keys(np.ascontiguousarray(tokens.keys))
    common = np.argsort(-np.bincount(words, minlength=len(keys)), kind="stable")[:MAX_VOCABULARY]
    bags = _bags(words, np.cumsum([0, *counts]), len(keys))[:, common]
    usage = bags.T @ codes
    uses = bags.sum(axis=0)
    with_itself = (codes**2).sum(axis=1)
    full = with_itself.mean()
    by_chance = (codes.mean(axis=0) ** 2).sum()
    # The mean product of the codes of two queries that have the word. That of one query is taken on trust.
    product = ((usage**2).sum(axis=1) - bags.T @ with_itself + full) / (uses * (uses - 1) + 1)
    has_subject = product - by_chance > LEAST_AGREEMENT * (full - by_chance)
    # Otherwise every rare query would have a topic in training, where the new ones of a later day have none.
    has_subject &= (uses > 1) | (bags[:LARGEST_QUERIES].sum(axis=0) > 0)
    return keys[common][has_subject], usage[has_subject]
