"""Requests that are too large, too slow or too many."""

import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from cyp_model import limits
from cyp_service.admission import BODIES_HELD, MANY_ADS
from tests.processes.service import Service
from tests.service.traffic import REQUEST, Traffic

MAX_BODY = 2 << 20


@pytest.fixture(scope="module")
def service(folder):
    with Service(folder, body_timeout_seconds=2) as service:
        yield service


@pytest.fixture(scope="module")
def impatient(folder):
    with Service(folder, max_queue_seconds=0.005) as service:
        yield service


@pytest.fixture
def begin():
    """Sends a request's headers and as much of its body as is given."""
    with ExitStack() as stack:

        def begin(service, start, length):
            connection = stack.enter_context(closing(HTTPConnection("127.0.0.1", service.port, 30)))
            connection.request("POST", "/v1/rank", start, {"content-length": str(length)})
            return connection

        yield begin


def largest_request():
    size = 1_400_000 // limits.MAX_ADS - 24
    texts = (" ".join(f"w{n}x{k}" for k in range(300))[:size] for n in range(limits.MAX_ADS))
    ads = {f"ad{n}": {"body": text} for n, text in enumerate(texts)}
    lists = [[f"ad{(n + k) % len(ads)}" for k in range(5)] for n in range(limits.MAX_LISTS)]
    return json.dumps({"query": "q " * (limits.MAX_QUERY_LENGTH // 2), "lists": lists, "ads": ads}).encode()


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"lists": [[]] * (limits.MAX_LISTS + 1)}, "lists"),
        ({"lists": [list(range(limits.MAX_DEPTH + 1))]}, "lists[0]"),
        ({"lists": [["a" * (limits.MAX_ID_LENGTH + 1)]]}, "lists[0][0]"),
        ({"query": "q" * (limits.MAX_QUERY_LENGTH + 1)}, "query"),
        ({"ads": {str(n): {} for n in range(limits.MAX_ADS + 1)}}, "ads"),
        ({"ads": {"a": {"body": "b" * (limits.MAX_TEXT_LENGTH + 1)}}}, "ads[...].body"),
    ],
)
def test_a_value_past_its_limit_is_named(service, change, field):
    response = service.http.post("/v1/rank", json=REQUEST | change)
    assert (response.status_code, response.json()["field"]) == (422, field)


@pytest.mark.parametrize(("levels", "code"), [(500, None), (60_000, "too_deep"), (1_000_000, "too_deep")])
def test_nesting(service, levels, code):
    body = b'{"query": "q", "lists": [["a"]], "ads": {"a": {"extra": %s}}}' % (b"[" * levels + b"]" * levels)
    assert service.http.post("/v1/rank", content=body).json().get("code") == code


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(MAX_BODY, 200), (MAX_BODY + 1, 413)])
def test_the_body_limit_is_exact(service, chunked, size, status):
    body = json.dumps(REQUEST).encode().ljust(size)
    assert service.http.post("/v1/rank", content=iter([body]) if chunked else body).status_code == status


def test_the_admin_route_is_off_without_a_token(service):
    assert service.http.post("/v1/admin/reload", headers={"authorization": "Bearer"}).status_code == 404


def test_a_declared_size_is_refused_before_the_body_is_sent(service, begin):
    assert begin(service, b"", 10**12).getresponse().status == 413


def test_an_endless_chunked_body_is_not_held(service):
    before = service.megabytes()
    during = []

    def chunks():
        yield from [b" " * (1 << 20)] * 200
        during.append(service.megabytes())

    assert service.http.post("/v1/rank", content=chunks()).status_code == 413
    assert during[0] < before + 50


def test_stalled_uploads_are_bounded_time_out_and_leave_the_others_alone(service, begin, old):
    with Traffic(service, [old]):
        stalled = [begin(service, b" " * (MAX_BODY - 1), MAX_BODY) for _ in range(BODIES_HELD + 4)]
        assert {connection.getresponse().status for connection in stalled} == {408, 503}
    assert service.http.post("/v1/rank", content=b"{}".ljust(MAX_BODY)).status_code == 422


def test_small_requests_pass_the_largest_one(service, begin, old):
    body = largest_request()
    assert MAX_BODY * 0.9 < len(body) <= MAX_BODY
    connection = begin(service, body[:-1], len(body))
    with Traffic(service, [old], clients=1) as traffic:
        before = len(traffic.answers)
        connection.send(body[-1:])
        response = connection.getresponse()
        assert len(traffic.answers) > before + 3
    assert len(json.load(response)["click_yields"]) == limits.MAX_LISTS


HEAVY = [
    ("/v1/rank", {"lists": [["a"]], "ads": {n: {} for n in range(MANY_ADS + 1)}}),
    ("/v1/rank", {"lists": [[n] for n in range(MANY_ADS + 1)], "click_scores": True}),
    ("/v1/compose", {"candidates": ["a"], "min_depth": 1, "min_click_rate": 1e-9}),
]


def test_a_heavy_request_with_a_small_body_goes_to_the_side_thread(service, folder):
    def statuses(service):
        requests = [("/v1/rank", REQUEST), *HEAVY]
        return [service.http.post(path, json={"query": "q"} | body).status_code for path, body in requests]

    assert statuses(service) == [200, 200, 200, 200]
    # A lone request can be this late only by waiting for the side thread.
    with Service(folder, max_queue_seconds=1e-9) as hasty:
        assert statuses(hasty) == [200, 503, 503, 503]


@pytest.mark.parametrize("lists", [2000, limits.MAX_LISTS], ids=["on the event loop", "on the side thread"])
def test_overload_is_shed_and_then_passes(impatient, begin, lists):
    body = json.dumps(REQUEST | {"lists": [["a1", "a2", "a3"]] * lists}).encode()
    shed_before = impatient.metric("cyp_shed_requests_total")
    crowd = [begin(impatient, body[:-1], len(body)) for _ in range(60)]
    for _ in crowd:  # The worker accepts one connection a turn.
        impatient.http.get("/healthz")
    with impatient.paused():  # So that they all arrive at once.
        for connection in crowd:
            connection.send(body[-1:])

    responses = [connection.getresponse() for connection in crowd]
    shed = [response for response in responses if response.status == 503]
    assert {response.status for response in responses} <= {200, 503}
    assert (json.load(shed[0])["code"], shed[0].headers["retry-after"]) == ("overloaded", "1")
    assert impatient.metric("cyp_shed_requests_total") == shed_before + len(shed)
    assert impatient.http.post("/v1/rank", json=REQUEST).status_code == 200
