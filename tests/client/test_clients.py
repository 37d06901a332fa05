import asyncio
import json
import multiprocessing
import pickle
import ssl
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import trustme
import uvloop

from cyp_client import Ad, AsyncClient, Auction, Client, ComposeRequest, RankRequest
from cyp_trainer.reading import read_events
from tests.deploy.files import ROOT
from tests.processes.basics import free_port, wait_for

REQUEST = ComposeRequest(query="shoes", candidates=["a1", "a2"])


@pytest.fixture
def proxy():
    """It answers with `status`, a byte at a time if `trickles`, and keeps the bodies that it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = server.status
            server.asked.append((self.path, self.headers.get("authorization", "").encode("latin-1").decode()))
            server.bodies.append((status, json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(b"<html>")
                while server.trickles:
                    self.wfile.write(b" ")
                    time.sleep(0.01)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.status = 502
    server.trickles = False
    server.bodies = []
    server.asked = []
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.trickles = False
    server.shutdown()
    server.server_close()


def test_both_clients_get_the_rankers_answer(market_service, market, ranker):
    query = market.queries[0]
    pool = market.pool(query)
    options = {"bids": dict.fromkeys(pool, np.float32(0.5)), "objective": "revenue", "time": 1_740_000_000}
    request = ComposeRequest(query=query, candidates=pool, auction=Auction(reserve=0.1), **options)
    expected = ranker.compose(query, pool, auction={"reserve": 0.1}, **options).best

    async def ask():
        async with AsyncClient(market_service.url, deadline=30) as cyp:
            return await cyp.choose(request, fallback=[])

    with Client(market_service.url, deadline=30) as cyp:
        for choice in (cyp.choose(request, fallback=[]), asyncio.run(ask()), uvloop.run(ask())):
            assert choice.response.best == expected
            assert (choice.ads, choice.prices, choice.error) == (expected.ads, expected.prices, None)
        ranked = cyp.choose(RankRequest(query="", lists=[[], pool[:1]]), fallback=[])
        assert ranked.response.best.index == 1


@pytest.mark.parametrize(("status", "trickles"), [(502, False), (200, False), (200, True)])
def test_an_error_a_page_or_an_endless_answer_gives_the_fallback(proxy, status, trickles):
    proxy.status = status
    proxy.trickles = trickles
    with Client(proxy.url, deadline=0.2 if trickles else 30) as cyp:
        choice = cyp.choose(REQUEST, fallback=["a2", 7])
    assert (choice.ads, choice.response) == (["a2", "7"], None)
    assert isinstance(choice.error, TimeoutError) == trickles


def test_only_the_options_that_are_set_are_sent(proxy):
    with Client(proxy.url, deadline=30) as cyp:
        cyp.choose(ComposeRequest(query="", candidates=["a1"], max_depth=0), fallback=[])
    assert set(proxy.bodies[0][1]) == {"request_id", "time", "log", "query", "candidates", "max_depth"}


def test_both_kinds_of_call_go_under_the_url_with_the_key_and_nowhere_else(proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    proxy.status = 307
    with Client(f"{proxy.url}/cyp/", api_key="clé\n", deadline=30) as cyp:
        assert cyp.choose(REQUEST, fallback=[]).error.status == 307
        proxy.status = 202
        cyp.feedback.clicked("r1", "a1")
    assert proxy.asked == [("/cyp/v1/compose", "Bearer clé"), ("/cyp/v1/feedback", "Bearer clé")]


def test_an_answer_that_is_not_http_gives_the_fallback_and_no_log_has_the_key(proxy, caplog):
    proxy.status = 7
    with Client(proxy.url, api_key="sesame", deadline=30) as cyp:
        choice = cyp.choose(REQUEST, fallback=["a1"])
    assert choice.ads == ["a1"]
    assert "fallback" in caplog.text
    assert "sesame" not in caplog.text + repr(choice)


def test_answers_and_fallbacks_make_one_log_and_a_bad_event_costs_no_other(market_service, tmp_path):
    ads = {"a1": Ad(title="Shoes", features={"price": 9})}
    request = ComposeRequest(query="shoes", candidates=["a1", "a2"], ads=ads, positions=[2], min_depth=1)
    with Client(f"http://127.0.0.1:{free_port()}") as cyp:
        down = cyp.choose(request, fallback=["a1", "a2"])
    assert (down.ads, down.log["positions"], down.log["ad_features"]) == (["a1"], [2], [{"price": 9}])

    with Client(market_service.url, deadline=30) as cyp:
        answered = cyp.choose(request, fallback=[])
        refused = cyp.choose(ComposeRequest(query="long" * 1000, candidates=["a1"]), fallback=["a1"])
        broken = cyp.choose(ComposeRequest(query="\ud800", candidates=["a1"]), fallback=["a1"])
        assert refused.error.status == 422
        assert str(pickle.loads(pickle.dumps(refused)).error).startswith('422 {"code":"invalid_request"')
        for choice in (answered, refused, broken, down):
            cyp.feedback.shown(choice)
        cyp.feedback.clicked(down.request_id, "a1")
        cyp.feedback.converted(down.request_id, "a1", 20)
        assert cyp.feedback.flush(60)
    assert (cyp.feedback.sent, cyp.feedback.dropped) == (4, 2)

    path = tmp_path / "clicks.jsonl"
    path.write_text(
        json.dumps(answered.log | {"clicks": [1]}) + "\n" + json.dumps(down.log | {"clicks": [0]})
    )
    assert sorted(np.isnan(read_events(path).propensity)) == [False, True]


def test_feedback_outlasts_an_outage_in_batches_and_the_oldest_go_when_it_is_full(proxy):
    with Client(proxy.url, max_queued_bytes=2000) as cyp:
        cyp.feedback.clicked("first", "a1")
        wait_for(lambda: proxy.bodies)
        for number in range(100):
            cyp.feedback.clicked(str(number), "a1")
        proxy.status = 202
        assert cyp.feedback.flush(60)
    first, rest = (body["clicks"] for status, body in proxy.bodies if status == 202)
    assert first == proxy.bodies[0][1]["clicks"]
    assert 20 < len(rest) < 40
    assert [int(click["request_id"]) for click in rest] == list(range(100 - len(rest), 100))
    assert (cyp.feedback.sent, cyp.feedback.dropped) == (1 + len(rest), 100 - len(rest))


def test_closing_during_an_outage_ends_and_says_what_was_lost(proxy, caplog):
    with Client(proxy.url) as cyp:
        cyp.feedback.clicked("r1", "a1")
        cyp.feedback.close(seconds=0.01)
        cyp.feedback.clicked("r2", "a1")
    assert (cyp.feedback.sent, cyp.feedback.dropped) == (0, 2)
    assert "feedback was dropped" in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_client_made_before_a_fork_works_on_both_sides(market_service):
    def use():
        choice = cyp.choose(REQUEST, fallback=[])
        cyp.feedback.shown(choice)
        assert choice.response and cyp.feedback.flush(60)

    with Client(market_service.url, deadline=30) as cyp:
        use()
        child = multiprocessing.get_context("fork").Process(target=use, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
        use()


def test_a_forked_child_that_ends_leaves_its_parents_connection_alone(market_service):
    script = f"""
import os, sys
from cyp_client import Client, ComposeRequest
cyp = Client({market_service.url!r}, deadline=10)
request = ComposeRequest(query="shoes", candidates=["a1"])
for turn in range(3):
    assert cyp.choose(request, fallback=[]).response
    if not os.fork():
        if turn:
            assert cyp.choose(request, fallback=[]).response
        sys.exit()
    assert os.wait()[1] == 0
assert cyp.choose(request, fallback=[]).response
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_an_asynchronous_client_outlives_an_event_loop(market_service):
    cyp = AsyncClient(market_service.url, deadline=30)
    for _ in range(2):
        assert asyncio.run(cyp.choose(REQUEST, fallback=[])).response
    asyncio.run(cyp.close())


@pytest.mark.parametrize(
    ("url", "api_key", "cause"),
    [
        ("localhost:8000", None, "http://HOST"),
        ("http://", None, "http://HOST"),
        ("http://u:sesame@127.0.0.1:8000x", None, "http://HOST"),
        ("http://u:sesame/1@127.0.0.1:8000", None, "http://HOST"),
        ("http://127.0.0.1:8000?key=sesame", None, "http://HOST"),
        ("http://127.0.0.1:8000", "sesame\nsesame", "line break"),
        ("http://u:sesame@127.0.0.1:8000", "sesame", "not both"),
    ],
)
def test_a_wrong_url_or_key_is_refused_at_once_and_not_quoted(url, api_key, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Client(url, api_key)
    assert "sesame" not in str(refusal.value)
    assert refusal.value.__context__ is None


def test_a_url_may_have_a_login_and_a_line_break(proxy):
    proxy.status = 202
    with Client(proxy.url.replace("//", "//u:p%E2%82%AC@") + "\n", deadline=30) as cyp:
        cyp.choose(REQUEST, fallback=[])
        cyp.feedback.clicked("r1", "a1")
    login = "Basic " + b64encode("u:p€".encode()).decode()
    assert proxy.asked == [("/v1/compose", login), ("/v1/feedback", login)]


def test_tls_trusts_the_named_authority_and_a_forked_child_leaves_its_connection_alone(tmp_path):
    connections = set()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            connections.add(self.client_address)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(503)
            self.send_header("content-length", "0")
            self.end_headers()

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        script = f"""
import os, sys
from cyp_client import Client, ComposeRequest
os.environ["SSL_CERT_FILE"] = "ca.pem"
cyp = Client("https://127.0.0.1:{server.server_port}", deadline=10)
for turn in range(3):
    assert cyp.choose(ComposeRequest(query="", candidates=["a1"]), fallback=[]).error.status == 503
    if not os.fork():
        sys.exit()
    os.wait()
"""
        run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
        server.shutdown()
    assert (run.returncode, len(connections)) == (0, 1)


def test_the_example_prints_a_row_and_reports_it_without_importing_numba(market_service, model):
    before = market_service.metric("cyp_feedback_requests_total", status="202")
    script = [ROOT / "examples/ad_server.py", market_service.url, "shoes", "a1", "a2"]
    run = subprocess.run([sys.executable, "-X", "importtime", *script], capture_output=True, check=True)
    row = json.loads(run.stdout)
    assert (row["model_version"], row["clicks"]) == (model.version, [0] * len(row["ads"]))
    assert market_service.metric("cyp_feedback_requests_total", status="202") == before + 1
    assert b"aiohttp" in run.stderr and b"numba" not in run.stderr and b"numpy" not in run.stderr
