"""The candidate: its share of the traffic, and its shadow."""

import pytest

from cyp_service.arms import bucket_of
from tests.processes.basics import wait_for
from tests.processes.service import Service
from tests.service.traffic import REQUEST, Traffic, expected_yields

DEEP = {"lists": [["a", "b", "c", "d", "e"]]}  # Too deep for the candidate alone.


def test_buckets_are_even_and_ignore_the_keys_json_type():
    assert sum(bucket_of(f"user-{n}") < 0.1 for n in range(20_000)) == pytest.approx(2000, abs=130)
    assert bucket_of(7) == bucket_of("7")


def test_a_candidate_serves_a_sticky_share_until_it_is_promoted(redis, old, new):
    redis.store.publish(new, activate=False)
    with Service(redis.url, candidate_share=0.3) as service:
        service.wait_until_serving(new.version, "candidate")

        def ask(**fields):
            return service.http.post("/v1/rank", json=REQUEST | fields).json()

        chosen = [key for key in range(60) if bucket_of(key) < 0.3]
        arms = {
            "active": (old.version, expected_yields(old)),
            "candidate": (new.version, expected_yields(new)),
        }
        for key in [*range(60), None]:
            answer = ask(bucket_key=key, log=True)
            assert answer["arm"] == ("candidate" if key in chosen else "active")
            assert (answer["model_version"], answer["click_yields"]) == arms[answer["arm"]]
            split = [answer["log"].get(name) for name in ("arm", "bucket_key", "candidate_share")]
            assert split == (["active", None, None] if key is None else [answer["arm"], str(key), 0.3])
        assert service.metric("cyp_request_duration_seconds_count", arm="candidate") == len(chosen)
        assert service.metric("cyp_predicted_click_yield_sum", arm="active") == pytest.approx(
            (61 - len(chosen)) * max(arms["active"][1])
        )

        assert ask(bucket_key=chosen[0], **DEEP)["arm"] == "active"
        assert service.metric("cyp_candidate_fallbacks_total") == 1

        redis.store.activate(new.version)
        wait_for(lambda: service.metric("cyp_model_info", role="candidate") == 0)
        answer = ask(bucket_key=chosen[0])
        assert (answer["arm"], answer["model_version"]) == ("active", new.version)


def test_a_shadow_is_measured_and_never_served(redis, old, new):
    redis.store.publish(new, activate=False)
    with Service(redis.url, shadow_share=1) as service:
        service.wait_until_serving(new.version, "candidate")
        with Traffic(service, [old]) as traffic:
            traffic.flow(50)
        wait_for(lambda: service.metric("cyp_shadow_requests_total") == len(traffic.answers))

        served = expected_yields(old)
        shadow = expected_yields(new)
        agrees = served.index(max(served)) == shadow.index(max(shadow))
        scored = service.metric("cyp_shadow_requests_total", outcome="agreed" if agrees else "differed")
        assert scored > 0
        total = service.metric("cyp_predicted_click_yield_sum", arm="shadow")
        assert total == pytest.approx(scored * max(shadow))

        assert service.http.post("/v1/rank", json=REQUEST | DEEP).status_code == 200
        wait_for(lambda: service.metric("cyp_shadow_requests_total", outcome="failed") == 1)

        redis.store.drop_candidate()
        wait_for(lambda: service.http.get("/v1/model").json()["candidate_version"] is None)
