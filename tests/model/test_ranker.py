import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyp_model import Ranker
from cyp_model.errors import CypError, ModelError, RequestError
from cyp_model.features.fields import RECORDED_NAMES
from cyp_model.features.records import RECORD
from cyp_model.format.model import Model
from cyp_model.scoring import encoder
from tests.builders import make_lists


@pytest.fixture(scope="module")
def known(market):
    return market.train.lists.queries[0], market.train.lists.ad_ids[0]


def test_cold_and_unknown_ads_are_told_apart(ranker, market, known):
    query, warm = known
    ads = {
        "text": {"title": "Swiss watches"},
        "owner": {"domain": market.ads[warm].domain},
        "stranger": {"domain": "x.example"},
    }
    answer = ranker.rank(query, [[warm, "text"], ["owner", "stranger", "nothing"]], ads)
    assert answer.cold_ads == ["text", "owner", "stranger", "nothing"]
    assert answer.unknown_ads == ["stranger", "nothing"]


def test_an_unknown_ad_gets_a_little_less_than_the_ads_that_the_old_system_chose(ranker, market):
    lists, brands = market.train.lists, {ad.domain.split(".")[0] for ad in market.ads.values()}
    generic = np.array([brands.isdisjoint(query.split()) for query in lists.queries])
    log = market.train.take((lists.depth == 1) & generic[lists.query])
    rows = [(log.lists.queries[query], ["unknown"]) for query in log.lists.query]
    assert 0.8 < ranker.score(make_lists(rows)).click_yields.mean() / log.click_yield.mean() < 1


def test_a_request_overrides_stored_text_for_itself_alone(ranker, market, known):
    query, warm = known

    def click_yield(**fields):
        return ranker.rank(query, [[warm]], {warm: fields}).best.click_yield

    stored = ranker.rank(query, [[warm]]).best.click_yield
    assert click_yield(title="zzz", body="zzz") != stored
    assert click_yield(title=market.ads[warm].title.upper()) == click_yield() == stored
    assert ranker.rank(query, [[warm]]).best.click_yield == stored


def test_a_label_of_any_size_means_its_digits(ranker):
    answers = [ranker.rank("q", [["n"]], {"n": {"campaign": label}}) for label in (10**20, str(10**20))]
    assert answers[0] == answers[1]


def test_the_first_wins_a_tie_and_an_empty_list_yields_nothing(ranker):
    answer = ranker.rank("", [[], [7], ["7"]])
    assert answer.click_yields[0] == 0 < answer.click_yields[1] == answer.click_yields[2]
    assert (answer.best.index, answer.best.ads) == (1, ["7"])


@pytest.mark.parametrize("lists", [[], [["a", "a"]], [[1, "1"]], [list("abcde")], [[None]], "a"])
def test_the_python_api_refuses_what_http_refuses(ranker, lists):
    with pytest.raises(RequestError):
        ranker.rank("query", lists)


@pytest.mark.parametrize(
    ("ads", "cause"),
    [(["a", "a"], "list 2 has an ad twice"), (list(map(str, range(33))), "list 2 has over 32")],
)
def test_a_batch_names_its_bad_list(ranker, ads, cause):
    with pytest.raises(CypError, match=cause):
        ranker.score(make_lists([("z", ["a"]), ("a", ads)]))


LONG_TEXT = st.builds(
    lambda piece, times: (piece * times)[:2048], st.text(max_size=8), st.sampled_from([1, 2048])
)


@given(LONG_TEXT, LONG_TEXT, LONG_TEXT)
def test_any_text_gets_a_sound_yield(ranker, query, title, domain):
    ads = {"x": {"title": title, "body": query, "domain": domain, "keyword": title}, "y": {"body": title}}
    assert 0 < ranker.rank(query, [["x", "y"]], ads).best.click_yield < 2


def test_the_cache_is_bounded_and_threads_get_their_own_answers(model, monkeypatch, known):
    monkeypatch.setattr(encoder, "CACHE_ENTRIES", 8)
    ranker = Ranker(model, warm_options=False)

    def click_yield(n):
        return ranker.rank(known[0], [["new"]], {"new": {"title": "word " * (n % 20 + 1)}}).best.click_yield

    expected = [click_yield(n) for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(click_yield, range(1000))) == expected * 50
    assert len(set(expected)) > 5
    assert len(ranker.encoder.cache) <= 8


def test_text_far_shorter_than_trainings_is_not_extrapolated(ranker, known):
    ads = {
        "short": {"title": "qqqq qqqq", "body": "qqqq qqqq"},
        "shortest": {"title": "qqqq", "body": "qqqq"},
    }
    assert np.divide(*ranker.rank(known[0], [["short"], ["shortest"]], ads).click_yields) == pytest.approx(1)


def _set(name, value):
    def damage(arrays, _):
        arrays[name][...] = value

    return damage


def _set_in_records(offset, value):
    def damage(arrays, _):
        arrays["ad_records"][offset : offset + value.itemsize] = np.frombuffer(value, np.uint8)

    return damage


FIRST_TERM = RECORD.fields["rewritten"][1] + 1 + 8 * len(RECORDED_NAMES)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (_set("weights", np.nan), "non-finite"),
        (_set("weights", 0.01), "probes"),
        (_set("weight_index", 1), "misshapen"),
        (lambda arrays, _: arrays["statistic_index"].__setitem__((0, 1), 2**31), "out of range"),
        (
            lambda arrays, _: arrays.update(ad_records=arrays["ad_records"][: RECORD.itemsize // 8]),
            "misshapen",
        ),
        (_set_in_records(RECORD.fields["number"][1], np.int32(10**6)), "out of range"),
        (_set_in_records(FIRST_TERM, np.float32(np.inf)), "non-finite"),
        (_set("dictionary", 0), "no probability"),
        (lambda arrays, _: arrays.update(weights=arrays["weights"].astype(float)), "wrong type"),
        (lambda arrays, _: arrays.pop("statistics"), "malformed"),
        (lambda _, manifest: manifest["settings"].update(max_depth=33), "depth"),
        (lambda _, manifest: manifest["schema"][0].update(kind="smell"), "malformed"),
        (lambda _, manifest: manifest["families"][0].update(fields=["colour"]), "malformed"),
        (lambda _, manifest: manifest["factors"].update(free=99), "rank"),
    ],
)
def test_a_damaged_model_is_refused(model, damage, cause):
    arrays, manifest = copy.deepcopy((model.arrays, model.manifest))
    damage(arrays, manifest)
    with pytest.raises(ModelError, match=cause):
        Ranker(Model(arrays, manifest))


@pytest.mark.parametrize("name", ["weights", "weight_index", "ad_records"])
def test_damage_is_found_in_the_last_part_that_is_checked(model, name, monkeypatch):
    arrays = copy.deepcopy(model.arrays)
    entries = arrays["ad_index"][:, 1]
    if name == "weights":
        arrays[name] = np.append(np.pad(arrays[name], (0, 1 << 16)), np.float32(np.nan))
    elif name == "weight_index":
        arrays[name] = np.pad(arrays[name], ((0, 1 << 16), (0, 0)))
        arrays[name][-1, 1] = 2**31
    else:
        monkeypatch.setattr("cyp_model.format.loading._ENTRIES_AT_A_TIME", len(entries) // 5)
        _set_in_records(int(entries[entries > 0][-1]) - 1 + FIRST_TERM, np.float32(np.inf))(arrays, None)
    with pytest.raises(ModelError, match=r"non-finite|out of range"):
        Ranker(Model(arrays, model.manifest))


def test_a_refusal_can_pass_between_processes(ranker):
    with pytest.raises(RequestError) as refusal:
        ranker.rank("shoes", [["a", "a"]])
    passed = pickle.loads(pickle.dumps(refusal.value))
    assert (passed.code, passed.field, str(passed)) == ("duplicate_ad", "lists[0]", str(refusal.value))
