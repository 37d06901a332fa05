"""Answers, errors, the API key, logs and metrics of one running service."""

import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml

from cyp_model import Ranker
from cyp_model.requests.messages import ComposeRequest
from cyp_service.settings import ServiceSettings
from tests.processes.service import Service
from tests.service.traffic import REQUEST, expected_yields

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def service(folder):
    with Service(folder, api_key="key", admin_token="token", access_log=True) as service:
        service.http.headers["authorization"] = "Bearer key"
        yield service


def test_rank_gives_the_numbers_of_the_python_ranker(service, old):
    answer = service.http.post("/v1/rank", json=REQUEST).json()
    assert answer["click_yields"] == expected_yields(old)
    assert answer["best"]["click_yield"] == max(answer["click_yields"])
    assert answer["best"]["ads"] == REQUEST["lists"][answer["best"]["index"]]
    assert (answer["model_version"], answer["arm"]) == (old.version, "active")
    assert "new" in answer["cold_ads"]


def test_compose_gives_the_list_of_the_python_ranker(service, old):
    request = {"query": "watches", "candidates": ["a1", "a2", 3], "time": REQUEST["time"]}
    expected = Ranker(old).compose(**request)
    assert service.http.post("/v1/compose", json=request).json()["best"] == msgspec.to_builtins(expected.best)


@pytest.mark.parametrize(
    ("time", "logged"),
    [
        ("2025-03-01", "2025-03-01T00:00:00Z"),
        ("2025-03-01 12:00", "2025-03-01T12:00:00Z"),
        ("2025-03-01t12:00:00.123456789z", "2025-03-01T12:00:00.123456Z"),
        ("2025-03-01T12:00:00+0530", "2025-03-01T12:00:00+05:30"),
        (1740830400, "2025-03-01T12:00:00Z"),
        (1740830400500, "2025-03-01T12:00:00.500000Z"),
    ],
)
def test_a_time_may_be_spelt_as_in_a_log(service, time, logged):
    answer = service.http.post("/v1/rank", json=REQUEST | {"time": time, "log": True}).json()
    assert answer["log"]["time"] == logged


def test_an_option_that_is_null_is_not_set(service):
    request = {"query": "watches", "candidates": ["a1", "a2"], "time": REQUEST["time"]}
    nulls = dict.fromkeys(ComposeRequest.__struct_fields__)
    answers = [service.http.post("/v1/compose", json=body).json() for body in (request, nulls | request)]
    assert answers[0]["best"] == answers[1]["best"]


@pytest.mark.parametrize(
    ("body", "code", "field"),
    [
        (b"", "invalid_json", None),
        (b'{"query": "q", "lists": [["a"]', "invalid_json", None),
        (b'{"query": "\xff", "lists": [["a"]]}', "invalid_json", None),
        (b'{"query": "\\ud800", "lists": [["a"]]}', "invalid_json", None),
        (b'{"query": "q", "lists": [[NaN]]}', "invalid_json", None),
        (b"[]", "invalid_request", None),
        (b'{"query": "q"}', "invalid_request", "lists"),
        (b'{"query": "q", "lists": []}', "invalid_request", "lists"),
        (b'{"query": "q", "lists": [["a"], ["b", 1.5]]}', "invalid_request", "lists[1][1]"),
        (
            b'{"query": "q", "lists": [["a"]], "ads": {"a": {"title": 1}}}',
            "invalid_request",
            "ads[...].title",
        ),
        (b'{"query": "q", "lists": [["a"]], "ads": {"": {}}}', "invalid_request", "ads"),
        (b'{"query": "q", "lists": [["a"]], "time": 0}', "invalid_request", "time"),
        (b'{"query": "q", "lists": [["a"]], "time": "2025-13-01"}', "invalid_request", "time"),
        (b'{"query": "q", "lists": [["a"]], "time": "1701121200000"}', "invalid_request", "time"),
        (b'{"query": "q", "lists": [["a"]], "colour": 1}', "invalid_request", "colour"),
    ],
)
def test_a_request_that_does_not_decode_is_a_422(service, body, code, field):
    response = service.http.post("/v1/rank", content=body)
    error = response.json()
    assert (response.status_code, error["code"], error["field"]) == (422, code, field)
    assert error["message"]


@pytest.mark.parametrize("ads", [["a", "a"], [7, "7"], list("abcdef")])
def test_a_list_that_the_model_refuses_is_a_422(service, ads):
    response = service.http.post("/v1/rank", json={"query": "q", "lists": [["a"], ads]})
    assert response.status_code == 422
    assert response.json()["field"].startswith("lists[1]")


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/v1/rank", 405), ("POST", "/readyz", 405), ("GET", "/nothing", 404)],
)
def test_other_errors_have_the_same_shape(service, method, path, status):
    response = service.http.request(method, path)
    assert (response.status_code, set(response.json())) == (status, {"code", "message", "field"})


@pytest.mark.parametrize("header", [b"", b"key", b"Bearer", b"Bearer ke", b"Bearer token", b"Bearer k\xe9y"])
def test_the_api_key_guards_scoring_and_the_model_but_not_the_probes(service, header):
    def status(method, path):
        return service.http.request(method, path, json=REQUEST, headers={"authorization": header}).status_code

    assert {status("POST", "/v1/rank"), status("POST", "/v1/compose"), status("GET", "/v1/model")} == {401}
    assert {status("GET", path) for path in ("/healthz", "/readyz", "/metrics")} == {200}


def test_a_reload_needs_the_admin_token(service):
    assert service.http.post("/v1/admin/reload").status_code == 401
    assert service.http.post("/v1/admin/reload", headers={"authorization": "bearer token"}).status_code == 200


def test_the_model_is_described(service, old):
    described = service.http.get("/v1/model").json()
    assert (described["model_version"], described["max_depth"]) == (old.version, 5)
    assert described["manifest"]["data"] == old.manifest["data"]


def test_logs_carry_the_request_id_and_no_query(service):
    service.http.post("/v1/rank", json=REQUEST | {"request_id": 41})
    assert service.logged("request answered")[-1]["request_id"] == "41"
    refused = service.http.post("/v1/rank", json=REQUEST | {"lists": [["a", "a"]]})
    assert service.logged("request refused")[-1]["request_id"] == refused.headers["x-request-id"]
    echoed = service.http.post("/v1/rank", json=REQUEST, headers={"x-request-id": 'my "id"'})
    assert echoed.headers["x-request-id"] == service.logged("request answered")[-1]["request_id"] == 'my "id"'
    assert REQUEST["query"] not in service.log_text


def test_metrics_count_an_answer_and_gain_no_series_from_requests(service):
    def series():
        return {(sample.name, *sorted(sample.labels.items())): sample.value for sample in service.samples()}

    before = series()
    answer = service.http.post("/v1/rank", json=REQUEST | {"device": "new device"}).json()
    service.http.get("/a/new/path")
    after = series()
    assert after.keys() == before.keys()

    def rise(name, **labels):
        return after[name, *labels.items()] - before[name, *labels.items()]

    assert rise("cyp_requests_total", route="rank", status="200") == 1
    assert rise("cyp_ads_scored_total", arm="active") == 3
    assert rise("cyp_cold_ads_total", arm="active") == len(answer["cold_ads"])
    assert rise("cyp_unknown_ads_total", arm="active") == len(answer["unknown_ads"])
    assert rise("cyp_unseen_queries_total", arm="active") == 1
    for bound in ("0.001", "0.01", "0.05", "0.1", "0.2", "1.0", "+Inf"):
        inside = answer["best"]["click_yield"] <= float(bound)
        assert rise("cyp_predicted_click_yield_bucket", arm="active", le=bound) == inside
    assert 0 < service.metric("cyp_model_age_seconds") < 3600


def test_the_operations_page_names_every_metric_and_setting(service):
    metrics = [line.split()[2] for line in service.http.get("/metrics").text.splitlines() if "# TYPE" in line]
    page = (ROOT / "docs/operations.md").read_text()
    names = [*metrics, *(f"CYP_{name.upper()}" for name in ServiceSettings.model_fields)]
    assert [name for name in names if f"\n| `{name}`" not in page] == []


def test_openapi_yaml_is_current(service):
    stored = yaml.safe_load((ROOT / "openapi.yaml").read_text())
    assert stored == service.http.get("/openapi.json").json(), "run `python scripts/write_openapi.py`"


def test_schemathesis_finds_no_500_and_no_departure_from_openapi_yaml(service, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", ROOT / "openapi.yaml"]
    command += ["--url", service.url, "--header", "Authorization: Bearer key"]
    command += ["--seed", "1", "--max-examples", "25", "--phases", "coverage,fuzzing"]
    # A schema cannot say that an ad may not come twice, or how deep this model's lists may be.
    command += ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    answered = service.metric("cyp_requests_total", status="200")
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:] + run.stderr
    assert service.metric("cyp_requests_total", status="200") > answered + 20
