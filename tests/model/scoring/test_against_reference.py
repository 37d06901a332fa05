"""Models with random weights, scored by the kernels and by the plain reference."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.features import topics
from cyp_model.features.click_feedback import PHRASE
from cyp_model.features.families import Family
from cyp_model.features.statistics import BRAND_SITE, statistic_keys
from cyp_model.features.terms import Target, cells_of
from cyp_model.kernels.hashing import keys_of, mix_all
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.builder import Catalogue, KeyedRows, ModelBuilder, key_set
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.topics import infer_codes, learn_topics, read_corpus
from tests.builders import context, make_lists, make_log
from tests.model import reference

DEPTH = 10
WORDS = ["red", "blue", "fox", "shoes", "sale", "東", "京", "café", "free", "new"]
QUERIES = ["red shoes", "blue fox sale", "東京 café", "unheard of"]
DOMAINS = ["blue-fox.com", "shoes.example", "other.org"]


def make_ads(rng):
    def text(count):
        return " ".join(rng.choice(WORDS, count))

    return {f"a{n}": Ad(text(2), text(4), rng.choice(DOMAINS), account=f"c{n % 4}") for n in range(12)}


@pytest.fixture(scope="module")
def random_model():
    rng = np.random.default_rng(0)
    ads, builder, weights = make_ads(rng), ModelBuilder(DEPTH), {}

    def declare(name, fields, target, *values):
        family, width = Family(name, fields, target), target.width(DEPTH)
        table = rng.normal(0, 0.3, (*map(len, values), width))
        grids = np.meshgrid(*[keys_of(v) if isinstance(v[0], str) else v for v in values], indexing="ij")
        builder.weights[family] = KeyedRows(family.keys(*grids).ravel(), table.reshape(-1, width))
        rows = {
            tuple(v[i] for v, i in zip(values, at, strict=True)): table[at]
            for at in np.ndindex(table.shape[:-1])
        }
        weights[name] = defaultdict(lambda: np.zeros(width), rows)

    declare("cell", (), Target.CELL)
    declare("pair", (), Target.PAIR)
    declare("adjacent", (), Target.ADJACENT)
    declare("contrast", ("ad[domain]",), Target.CONTRAST, DOMAINS)
    declare("rivalry", (), Target.RIVALRY)
    declare("query", ("query.id",), Target.DEPTH, QUERIES[:3])
    declare("ad", ("ad.id",), Target.POSITION, list(ads)[:9])
    declare("word", ("text.words",), Target.SLOT, WORDS)
    declare("weekday", ("time.weekday",), Target.SLOT, range(7))
    declare("brand", ("match.brand",), Target.POSITION, [0, 1])
    declare("overlap", ("match.overlap",), Target.SLOT, [0])
    declare(
        "triple", ("query.words", "request[device]", "ad[domain]"), Target.SLOT, WORDS, ["phone"], DOMAINS
    )
    log = make_log([("red shoes", list(ads)[:9], [0] * 9, 1)])
    builder.statistics["brand sites"] = key_set(BRAND_SITE, keys_of(DOMAINS))
    stored = {ad_id: ads[ad_id] for ad_id in list(ads)[:10]}
    model = builder.build(log, Catalogue.of(log, stored), settings={}, has_click_rates=True)
    return Ranker(model, warm_options=False), ads, weights


def plain_rates(ads, w, query, ids, weekday):
    scores, terms = [], reference.words(query)
    for position, ad_id in enumerate(ids):
        ad, own = ads[ad_id], reference.ad_words(ads[ad_id])
        score = w["cell"][()][cells_of(position, len(ids))] + w["query"][query,][len(ids) - 1]
        score += w["ad"][ad_id,][position] + w["weekday"][weekday,][0]
        score += sum(w["word"][word,][0] for word in own) / len(own) ** 0.5
        score += w["brand"][int(reference.is_brand(query, ad)),][position]
        score += w["overlap"][0,][0] * (reference.text_match(query, ad) - 0.5)
        score += sum(w["triple"][term, "phone", ad.domain][0] for term in terms) / len(terms) ** 0.5
        above, below = np.split(w["pair"][()], 2)
        for at, other in enumerate(ids):
            if at != position:
                score += (above if at < position else below) @ reference.pair_measures(query, ad, ads[other])
            if abs(at - position) == 1:
                measures = reference.pair_measures(query, ad, ads[other])[[0, 3, 4]]
                score += np.split(w["adjacent"][()], 2)[at > position][:3] @ measures
            score += (w["contrast"][ad.domain,][0] - w["contrast"][ads[other].domain,][0]) / len(ids)
        scores.append(score)
    return reference.click_rates(scores, *w["rivalry"][()])


LISTS = st.lists(
    st.lists(st.sampled_from([f"a{n}" for n in range(12)]), unique=True, max_size=DEPTH),
    min_size=1,
    max_size=6,
)


@given(st.sampled_from(QUERIES), LISTS, st.integers(0, 30))
def test_requests_and_batches_score_as_the_reference_does(random_model, query, lists, day):
    ranker, ads, weights = random_model
    expected = [plain_rates(ads, weights, query, ids, day % 7) for ids in lists]
    given_ads, seconds = {"a10": ads["a10"], "a11": ads["a11"]}, day * 86_400 + 100

    answer = ranker.rank(
        query.upper(), lists, given_ads, device="Phone", time=datetime.fromtimestamp(seconds, UTC)
    )
    assert answer.click_yields == pytest.approx([rates.sum() for rates in expected], abs=1e-5)
    assert answer.best.click_rates == pytest.approx(expected[answer.best.index], abs=1e-5)

    rows = [row for ids in lists for row in ((query, ids), ("red", ["a1"]))]
    batch = ranker.score(
        make_lists(rows, [seconds] * len(rows), [context(device="phone")] * len(rows)), given_ads
    )
    assert batch.click_yields[::2].tolist() == answer.click_yields


def test_more_pairs_than_the_memo_holds(random_model):
    ranker, ads, weights = random_model
    copies = {f"copy{n}": ads[f"a{n % 12}"] for n in range(400)}
    rng = np.random.default_rng(1)
    lists = [rng.choice(list(copies), 10, replace=False).tolist() for _ in range(500)]
    answer = ranker.rank("red shoes", lists, copies, device="phone", time="1970-01-01T00:00:00Z")
    expected = [plain_rates(copies, weights, "red shoes", ids, 0).sum() for ids in lists[-10:]]
    assert answer.click_yields[-10:] == pytest.approx(expected, abs=1e-5)


def test_inferred_codes_match_the_reference_and_near_the_optimum(market):
    corpus = read_corpus(Catalogue.of(market.train, market.train_ads).texts, DEFAULT_SCHEMA)
    learned = learn_topics(corpus, 8, seed=0)
    assert learned.dictionary[:, :-1].sum(0) == pytest.approx(1, abs=1e-4)
    for n, code in enumerate(infer_codes(learned, corpus)[:20]):
        rows = corpus.words[corpus.starts[n] : corpus.starts[n + 1]]
        assert code == pytest.approx(reference.topic_code(learned.dictionary, rows), abs=1e-4)

        def objective(theta, rows=rows):
            rates = learned.dictionary[rows, :-1] @ theta + learned.dictionary[rows, -1]
            return -np.log(rates).mean() + theta.sum() + topics.PENALTY * theta @ theta

        assert objective(code) < objective(reference.topic_code(learned.dictionary, rows, 500)) + 0.01


def test_segment_confidences_match_every_way_to_cut_the_query():
    query = ["super", "mario", "game", "online"]
    chances = {(word,): 0.1 for word in query} | {("super", "mario"): 0.05, tuple(query[1:]): 0.002}

    def phrase_key(phrase):
        key = np.zeros(1, np.uint64)
        for word in phrase:
            key = mix_all(key ^ keys_of([word]))
        return key[0]

    keys, family = np.array([phrase_key(phrase) for phrase in chances]), Family("s", ("query.segments",))
    phrases = KeyedRows(statistic_keys(PHRASE, keys), np.array(list(chances.values())))
    log = make_log([(" ".join(query), ["a"], [0], 1)])
    builder = ModelBuilder(4, statistics={"phrases": phrases})
    encoded = EncodedLog(log.lists, np.zeros(1, np.int64), Catalogue.of(log, {}), builder)
    encoded.ad_features([])
    found = encoded.match_features([family])[family]

    expected = reference.segment_confidences(query, chances)
    confidences = dict(zip(found.keys.tolist(), found.matrix.toarray()[0], strict=True))
    assert confidences == pytest.approx({family.keys(phrase_key(p))[0]: c for p, c in expected.items() if c})
