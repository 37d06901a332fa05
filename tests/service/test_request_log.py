import json

import pytest

from cyp_model.requests.messages import RankRequest
from cyp_service.errors import overloaded, refusal_for
from cyp_service.logs import JsonHandler
from cyp_service.request_log import FAILURES_A_SECOND, RequestLog
from cyp_service.settings import ServiceSettings

REQUEST = RankRequest(query="private words", lists=[[]])


@pytest.mark.parametrize("log_queries", [False, True])
def test_a_crash_is_logged_with_its_place_and_the_query_only_on_request(caplog, log_queries):
    with pytest.raises(KeyError) as crash:
        {}[REQUEST.query]
    refusal = refusal_for(crash.value)
    RequestLog(ServiceSettings(log_queries=log_queries)).refused("rank", b"7", REQUEST, refusal)
    text = JsonHandler().format(caplog.records[0])
    line = json.loads(text)
    assert (line["status"], line["exception"], line["request_id"]) == (500, "KeyError", "7")
    assert __file__ in line["traceback"][0]
    assert (REQUEST.query in text) == log_queries
    assert REQUEST.query.encode() not in refusal.body


def test_a_flood_of_refusals_does_not_flood_the_log(caplog):
    log = RequestLog(ServiceSettings())
    for _ in range(10_000):
        log.refused("rank", b"7", None, overloaded())
    assert FAILURES_A_SECOND <= len(caplog.records) < 1000
