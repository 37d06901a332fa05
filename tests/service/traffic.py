"""Steady load that checks every answer."""

import http.client
import json
import threading
import time
from contextlib import closing

from cyp_model import Ranker
from tests.processes.basics import wait_for

REQUEST = {
    "query": "private words",
    "lists": [["a1"], ["a2", "a1"], ["a1", "a2", "new"]],
    "ads": {"new": {"title": "Swiss watches", "domain": "example.com"}},
    "time": "2026-01-05T12:00:00Z",
}


def expected_yields(model):
    return Ranker(model).rank(**REQUEST).click_yields


class Traffic:
    """On leaving, asserts that every request was answered, with the numbers of the state that it names."""

    def __init__(self, service, models, clients=2, keep_alive=True):
        self._port = service.port
        self._keep_alive = keep_alive
        self._expected = {model.version: expected_yields(model) for model in models}
        self._threads = [threading.Thread(target=self._send) for _ in range(clients)]
        self._stopping = False
        self.answers = []
        self.overlaid = set()  # The version, the delta and the yields of the answers that had an overlay.
        self.failures = []

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        self.flow()
        return self

    def __exit__(self, kind, *_):
        self._stopping = True
        for thread in self._threads:
            thread.join()
        if kind is None:
            assert not self.failures
            assert all(self._expected[version] == yields for version, yields in self.answers if yields)
            assert len(self.overlaid) == len({answer[:2] for answer in self.overlaid})

    def flow(self, requests=20):
        """Waits for more answers, and returns the versions of the later half."""
        count = len(self.answers) + requests
        wait_for(lambda: len(self.answers) >= count or self.failures)
        return {version for version, _ in self.answers[count - requests // 2 : count]}

    def _send(self):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            while not self._stopping:
                try:
                    connection.request("POST", "/v1/rank", json.dumps(REQUEST).encode())
                    answer = json.load(connection.getresponse())
                    if "delta" in answer:
                        yields = tuple(answer.pop("click_yields"))
                        self.overlaid.add((answer["model_version"], answer["delta"], yields))
                    self.answers.append((answer["model_version"], answer.get("click_yields")))
                except Exception as error:
                    self.failures.append(error)
                    return
                if not self._keep_alive:
                    connection.close()
                time.sleep(0.002)
