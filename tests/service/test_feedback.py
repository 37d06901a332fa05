"""Feedback through a real service, real learners and a real Redis."""

import gzip
import json
import re
import signal
from pathlib import Path

import msgspec
import pytest

from cyp_model.stores import open_store
from cyp_trainer.reading import read_log
from tests.processes.basics import wait_for
from tests.processes.learner import learner
from tests.processes.redis_server import RedisServer
from tests.processes.service import COMPILE_SECONDS, Service
from tests.service.traffic import REQUEST, Traffic
from tests.trainer.live.events import click, impression

DOCS = Path(__file__).parents[2] / "docs"
KEY = {"authorization": "Bearer key"}


@pytest.fixture(scope="module")
def durable(old):
    users = [f"user {name} on >PASSWORD {rules}" for name, rules in documented_rules().items()]
    with RedisServer("appendonly yes", "appendfsync always", *users) as server:
        open_store(server.url).publish(old)
        yield server


def documented_rules():
    return dict(re.findall(r"ACL SETUSER (\w+) on >PASSWORD (.*)", (DOCS / "live.md").read_text()))


def url_of(server, user):
    return server.url.replace("//", f"//{user}:PASSWORD@")


@pytest.fixture(scope="module")
def service(durable):
    with Service(
        url_of(durable, "service"), workers=2, poll_seconds=0.05, max_feedback_bytes=1 << 20
    ) as running:
        yield running


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"click": []}, "click"),
        ({"clicks": [{"request_id": "r"}]}, "clicks[0].ad_id"),
        ({"conversions": [click("r", "a", value=-1)]}, "conversions[0].value"),
        ({"impressions": [impression("r"), impression("s", ads=[7, "7"])]}, "impressions[1].ads"),
        ({"impressions": [impression("r", positions=[2, 2])]}, "impressions[0].positions"),
        ({"impressions": [impression("r", ad_features=[{}])]}, "impressions[0].ad_features"),
        (
            {"impressions": [impression("r", offered_positions=[2**63])]},
            "impressions[0].offered_positions[0]",
        ),
        ({"impressions": [impression("r", time="0001-01-01")]}, "impressions[0].time"),
        ({"impressions": [impression("r", click_rates=[0, 1e308])]}, "impressions[0].click_rates[1]"),
    ],
)
def test_a_bad_body_is_refused_whole(service, durable, body, field):
    before = durable.client.xlen("cyp:{default}:feedback")
    response = service.http.post("/v1/feedback", json=body)
    assert (response.status_code, response.json()["field"]) == (422, field)
    assert durable.client.xlen("cyp:{default}:feedback") == before


def test_a_body_past_a_limit_is_refused(service):
    def code(content, **headers):
        return service.http.post("/v1/feedback", content=content, headers=headers).json()["code"]

    assert code(gzip.compress(b" " * (3 << 20)), **{"content-encoding": "gzip"}) == "too_large"
    assert code(json.dumps({"clicks": [click(n, "a") for n in range(4000)]})) == "stream_full"
    deep = json.dumps({"impressions": [impression("r", ad_features=[{}, {"deep": "HERE"}])]})
    assert code(deep.replace('"HERE"', "[" * 950 + "]" * 950)) == "too_deep"


def test_feedback_needs_the_key_and_a_user_on_the_old_rules_still_serves(durable):
    durable.client.execute_command("ACL SETUSER reader on >PASSWORD ~cyp:* +get +exists")
    with Service(url_of(durable, "reader"), api_key="key") as service:
        body = {"clicks": [click("r", "a")]}
        assert service.http.post("/v1/feedback", json=body).status_code == 401
        assert service.http.post("/v1/feedback", json=body, headers=KEY).status_code == 503
        assert "grant" in service.logged("feedback not stored")[0]["reason"]
        assert service.http.post("/v1/rank", json=REQUEST, headers=KEY).status_code == 200
        assert service.http.get("/v1/model", headers=KEY).json()["problems"] == []


def test_nothing_is_lost_or_counted_twice_through_kills_and_restarts(service, durable, old, new, tmp_path):
    store = open_store(durable.url)
    base = service.http.post("/v1/rank", json=REQUEST | {"log": True}).json()
    assert "delta" not in base
    assert not [sample for sample in service.samples() if sample.name.startswith("cyp_live")]

    def post(batch):
        """Half of the impressions are clicked. The clicks come first, and everything comes twice."""
        ids = [f"{batch}-{n}" for n in range(20)]
        clicks = {"clicks": [click(request_id, base["best"]["ads"][0]) for request_id in ids[::2]]}
        impressions = {"impressions": [base["log"] | {"request_id": request_id} for request_id in ids]}
        return {
            service.http.post("/v1/feedback", json=body).status_code for body in [clicks, impressions] * 2
        }

    def wait_until_served(batches):
        wait_for(lambda: service.metric("cyp_live_impressions_total") >= 20 * batches, COMPILE_SECONDS)
        wait_for(lambda: service.metric("cyp_live_delta") == store.learned.state().delta > 0)

    url = url_of(durable, "learner")
    with Traffic(service, [old, new]) as traffic, learner(url, tmp_path) as first:
        assert post(1) == {202}
        wait_until_served(1)
        with learner(url, tmp_path) as second:
            assert post(2) == {202}
            wait_until_served(2)
            assert post(3) == {202}
            first.kill()
            wait_until_served(3)

            durable.process.send_signal(signal.SIGSTOP)
            refused = service.http.post("/v1/feedback", json={"clicks": [click("lost", "a")]})
            assert refused.json()["code"] == "store_unavailable"
            durable.kill()
            assert post(4) == {503}
            traffic.flow()
            durable.start()
            wait_for(lambda: post(4) == {202})
            wait_until_served(4)
            second.terminate()
            assert second.wait() == 0

        learned = service.http.post("/v1/rank", json=REQUEST | {"log": True}).json()
        assert learned["delta"] == learned["log"]["delta"] == service.http.get("/v1/model").json()["delta"]
        assert learned["click_yields"][base["best"]["index"]] > 1.3 * base["best"]["click_yield"]
        counts = read_log([tmp_path]).counts()
        assert (counts["impressions"], counts["clicks"]) == (80, 40)
        assert [service.metric(f"cyp_live_{name}_total") for name in ("impressions", "clicks")] == [80, 40]
        predicted = service.metric("cyp_live_predicted_clicks_total", arm="active")
        assert predicted == pytest.approx(80 * base["best"]["click_yield"])

        abandoned = store.learned.state()
        abandoned.report.read_until -= 7 * 3600
        backend = store.learned.backend
        left = backend.read_state()
        assert backend.swap_state(left, msgspec.json.encode(abandoned))
        wait_for(lambda: "delta" not in service.http.post("/v1/rank", json=REQUEST).json())
        assert backend.swap_state(backend.read_state(), left)
        wait_for(lambda: "delta" in service.http.post("/v1/rank", json=REQUEST).json())

        store.publish(new)
        service.wait_until_serving(new.version)
        store.rollback()
        service.wait_until_serving(old.version)
        assert service.http.post("/v1/rank", json=REQUEST).json()["click_yields"] == base["click_yields"]
    assert len({delta for _, delta, _ in traffic.overlaid}) >= 3
