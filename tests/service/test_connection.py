"""What clients really put on the wire: upgrades, compression, pipelines and stalls."""

import gzip
import json
import re
import socket
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import parse_headers
from pathlib import Path

import pytest

from cyp_service.compression import MAX_MEMBERS
from cyp_service.connection import MAX_HEADER_BYTES
from tests.processes.basics import wait_for
from tests.processes.service import Service
from tests.service.traffic import REQUEST, expected_yields

BODY = json.dumps(REQUEST).encode()
MAX_BODY = 2 << 20
PATIENCE = 1
H2C = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAoAAA\r\n"
POST = b"POST /v1/rank HTTP/1.1\r\nHost: x\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"

needs_socket_times = pytest.mark.skipif(sys.platform != "linux", reason="only Linux times a socket's bytes")


def post(body=BODY, headers=b""):
    return POST + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body


def chunked(headers=b"", trailers=b""):
    chunks = b"%x\r\n%s\r\n0\r\n" % (len(BODY), BODY)
    return POST + headers + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + trailers + b"\r\n"


class Wire:
    def __init__(self, connection):
        self.socket = connection
        self.send = connection.sendall
        self._file = connection.makefile("rb")

    def response(self):
        """Its status and its JSON, or None if the service has closed the connection."""
        with suppress(ConnectionResetError):
            status_line = self._file.readline()
            if status_line:
                self.headers = parse_headers(self._file)
                body = self._file.read(int(self.headers["content-length"]))
                return int(status_line.split()[1]), json.loads(body)

    def statuses_until_closed(self):
        return [status for status, _ in iter(self.response, None)]

    def close(self):
        self._file.close()
        self.socket.close()


@pytest.fixture(scope="module")
def service(folder):
    with Service(folder, body_timeout_seconds=PATIENCE, access_log=True) as service:
        yield service
        assert '"level": "error"' not in service.log_text


@pytest.fixture(scope="module")
def yields(old):
    return expected_yields(old)


@pytest.fixture
def connect(service):
    with ExitStack() as stack:

        def connect():
            wire = Wire(socket.create_connection(("127.0.0.1", service.port), 20))
            wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            stack.callback(wire.close)
            return wire

        yield connect


def test_javas_stock_client_is_answered(service, yields):
    command = ["java", "-XX:TieredStopAtLevel=1", Path(__file__).with_name("Client.java")]
    output = subprocess.check_output([*command, f"{service.url}/v1/rank", BODY], timeout=120)
    assert [json.loads(line).get("click_yields") for line in output.splitlines()] == [yields] * 4


@pytest.mark.parametrize("header", ["accept: */*", "transfer-encoding: chunked", "content-encoding: gzip"])
def test_curl_is_answered_when_it_asks_for_http2(service, yields, header):
    command = ["curl", "--silent", "--noproxy", "*", "--http2", "--header", header, "--data-binary", "@-"]
    body = gzip.compress(BODY) if "gzip" in header else BODY
    output = subprocess.check_output([*command, f"{service.url}/v1/rank"], input=body, timeout=30)
    assert json.loads(output)["click_yields"] == yields


@pytest.mark.parametrize("step", [1, 7, 10_000])
@pytest.mark.parametrize("offer", [H2C, b"Connection: upgrade\r\nUpgrade: websocket\r\nUpgrade: TLS/1.2\r\n"])
def test_any_upgrade_is_declined_however_the_bytes_are_split(connect, yields, offer, step):
    last = post(headers=offer + b"Connection: close\r\n")
    sent = post(headers=offer) + chunked(offer) + post() + last
    wire = connect()
    for start in range(0, len(sent), step):
        wire.send(sent[start : start + step])
    assert [answer["click_yields"] for _, answer in iter(wire.response, None)] == [yields] * 4


def test_a_request_that_comes_whole_is_answered_as_one_that_comes_in_pieces(connect, yields):
    wire = connect()
    named = post(headers=b"X-Request-ID: r1 \r\n")
    answers = []
    for pieces in ([named], [named[:30], named[30:-9], named[-9:]], [named]):
        for piece in pieces:
            wire.send(piece)
            time.sleep(0.02)
        answers.append((wire.response(), wire.headers["x-request-id"], wire.headers.keys()))
    assert answers == [answers[0]] * 3
    assert (answers[0][0][1]["click_yields"], answers[0][1]) == (yields, "r1")

    wire.send(named + named[:30])
    assert wire.response()[0] == 200
    wire.send(named[30:])
    assert wire.response()[0] == 200
    wire.send(post(b"{}"))
    assert wire.response()[0] == 422


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (post(), [200]),
        (post(headers=b"Connection: close\r\n"), [200]),
        (chunked(), [200]),
        (HEALTH, [200]),
        (post(b"{}"), [422]),
        (post() + HEALTH + post(), [200] * 3),
        (post()[:-1], []),
    ],
)
def test_a_client_that_closes_its_side_gets_an_answer_to_each_whole_request(connect, sent, statuses):
    for _ in range(5):
        wire = connect()
        wire.send(sent)
        wire.socket.shutdown(socket.SHUT_WR)
        assert wire.statuses_until_closed() == statuses


def test_the_body_of_an_upgrade_is_never_taken_for_a_request(connect):
    wire = connect()
    wire.send(post(HEALTH, H2C) + post(headers=b"Connection: close\r\n"))
    assert wire.statuses_until_closed() == [422, 200]


@pytest.mark.parametrize(
    "sent", [b"nonsense\r\n\r\n", b"CONNECT /v1/rank HTTP/1.1\r\n\r\n", b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"]
)
def test_what_is_not_http_1_gets_an_error_of_the_usual_shape(connect, sent):
    wire = connect()
    wire.send(sent)
    status, error = wire.response()
    assert (status, error["code"]) == (400, "bad_request")
    assert wire.response() is None


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", gzip.compress(BODY)),
        ("X-GZip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
        ("gzip", gzip.compress(BODY.ljust(MAX_BODY))),
        ("deflate", zlib.compress(BODY)),
        ("identity", BODY),
        ("utf-8", BODY),
    ],
    ids=range(6),
)
def test_a_compressed_body_is_read(service, yields, encoding, body):
    response = service.http.post("/v1/rank", content=body, headers={"content-encoding": encoding})
    assert response.json()["click_yields"] == yields


@pytest.mark.parametrize(
    ("encoding", "body", "code"),
    [
        ("gzip", gzip.compress(BODY.ljust(MAX_BODY + 1)), "too_large"),
        ("gzip", gzip.compress(BODY.ljust(MAX_BODY)) * 200, "too_large"),
        ("gzip", gzip.compress(BODY)[:-1], "invalid_encoding"),
        ("gzip", gzip.compress(BODY)[:-8] + bytes(8), "invalid_encoding"),
        ("gzip", gzip.compress(BODY) + gzip.compress(b"") * MAX_MEMBERS, "invalid_encoding"),
        ("gzip", BODY, "invalid_encoding"),
        ("gzip", b"", "invalid_encoding"),
        ("br", BODY, "unsupported_encoding"),
        ("gzip, gzip", gzip.compress(gzip.compress(BODY)), "unsupported_encoding"),
    ],
    ids=range(9),
)
def test_a_compressed_body_that_is_too_large_or_damaged_is_refused(service, encoding, body, code):
    response = service.http.post("/v1/rank", content=body, headers={"content-encoding": encoding})
    assert response.json()["code"] == code


def test_a_long_pipeline_is_answered_in_order(connect):
    requests = [post(headers=b"X-Request-Id: %d\r\n" % number) for number in range(2000)]
    requests[500] = post(BODY.ljust(500_000), b"X-Request-Id: 500\r\n")
    wire = connect()
    with ThreadPoolExecutor(1) as sender:
        sender.submit(wire.send, b"".join(requests))
        for number in range(len(requests)):
            assert wire.response()[0] == 200
            assert wire.headers["x-request-id"] == str(number)


@pytest.mark.parametrize("request_", [post(), b"GET /metrics HTTP/1.1\r\n\r\n"], ids=["rank", "metrics"])
def test_a_client_that_pipelines_and_never_reads_costs_little_and_is_dropped(service, connect, request_):
    before = service.megabytes()
    wire = connect()
    wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)

    def flood():
        for _ in range(200):
            wire.send(request_ * (1_000_000 // len(request_)))

    with ThreadPoolExecutor(1) as sender:
        flooding = sender.submit(flood)
        while not flooding.done():
            assert service.megabytes() < before + 10
            assert service.http.post("/v1/rank", json=REQUEST).status_code == 200
            time.sleep(0.2)
    assert isinstance(flooding.exception(), ConnectionError)


def test_every_kind_of_stall_times_out_but_an_idle_connection_stays(service, connect):
    statuses_by_start = {
        b"PO": [408],
        POST + b"Content-Le": [408],
        post()[: -len(BODY)]: [408],
        post(headers=H2C)[: -len(BODY)]: [408],
        post()[:-1]: [408],
        chunked()[:-2]: [408],
        post() + POST: [200, 408],
        post() + post()[:-1]: [200, 408],
        b"GET /healthz HTTP/1.1\r\nContent-Length: 9\r\n\r\n": [200],
        POST + b"Content-Length: 999999999\r\n\r\n": [413],
    }
    unused = connect()
    used = connect()
    used.send(post())
    assert used.response()[0] == 200
    wires = {start: connect() for start in statuses_by_start}
    for start, wire in wires.items():
        wire.send(start)
    assert {start: wire.statuses_until_closed() for start, wire in wires.items()} == statuses_by_start

    for wire in (unused, used):
        wire.send(post()[:9])
        time.sleep(PATIENCE / 10)
        wire.send(post()[9:])
        assert wire.response()[0] == 200


def test_dripping_bytes_earns_no_more_time(connect):
    starts = [POST + b"X-Long: ", post(BODY * 99)[:99], POST + b"Content-Length: 999999999\r\n\r\n"]
    dripping = {connect(): start for start in starts}
    for wire, start in dripping.items():
        wire.send(start)

    def are_all_dropped():
        for wire in list(dripping):
            try:
                wire.send(b"x")
            except ConnectionError:
                del dripping[wire]
        return not dripping

    wait_for(are_all_dropped, 10)


def test_headers_and_trailers_have_a_limit(connect):
    long = b"X-Long: %s\r\n" % (b"x" * MAX_HEADER_BYTES * 2)
    many = b"X:\r\n" * (MAX_HEADER_BYTES // 2)
    for sent in (post(headers=long), post(headers=many), chunked(trailers=many)):
        wire = connect()
        with suppress(ConnectionError):
            wire.send(sent)
        assert wire.response()[0] == 431
    wire = connect()
    for offer in (b"", H2C):
        wire.send(post(headers=offer + b"X-Long: %s\r\n" % (b"x" * (MAX_HEADER_BYTES - 200))))
        assert wire.response()[0] == 200


@needs_socket_times
@pytest.mark.parametrize("is_accepted", [True, False])
def test_the_latency_histogram_counts_the_wait_for_a_busy_worker(service, connect, is_accepted):
    wire = connect()
    wire.send(post())
    wire.response()
    before = service.metric("cyp_request_duration_seconds_sum")
    began = time.monotonic()
    with service.paused():
        wire = wire if is_accepted else connect()
        wire.send(post())
        time.sleep(0.3)
    assert wire.response()[0] == 200
    waited = time.monotonic() - began
    assert 0.27 < service.metric("cyp_request_duration_seconds_sum") - before < waited


@needs_socket_times
def test_a_busy_worker_does_not_leave_new_connections_waiting(service, connect):
    pipeline = connect()
    pipeline.send(post())
    pipeline.response()
    with service.paused():
        pipeline.send(post(headers=b"X-Request-Id: turn\r\n") * 100)  # One is answered in each turn.
        newcomers = [connect() for _ in range(100)]
        for wire in newcomers:
            wire.send(post(headers=b"X-Request-Id: newcomer\r\n"))
        time.sleep(0.05)
    assert all(wire.response() for wire in newcomers)
    order = re.findall(r'"x_request_id": "(turn|newcomer)"', service.log_text)
    assert order[:130].count("newcomer") == 100
