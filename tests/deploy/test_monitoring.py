import json
import re
import subprocess
from contextlib import contextmanager, suppress
from threading import Event

import httpx
import yaml

from cyp_model.format.model import Model
from cyp_model.stores import open_store
from cyp_trainer.live.learner import Learner, LearnSettings
from cyp_trainer.live.lease import Lease
from tests.deploy.files import DEPLOY, program, read_yaml
from tests.processes.basics import free_port, wait_for
from tests.processes.service import Service
from tests.trainer.live.events import impression, send

# What the usual configuration for the pods' prometheus.io annotations calls its job.
JOB = "kubernetes-pods"
RULES = [rule for group in read_yaml("prometheus/alerts.yml")["groups"] for rule in group["rules"]]
PANELS = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
PANEL_QUERIES = [
    target["expr"].replace("$job", JOB).replace("$__rate_interval", "1m")
    for panel in PANELS
    for target in panel["targets"]
]


def promtool(*arguments, **options):
    subprocess.run([program("promtool"), *arguments], cwd=DEPLOY / "prometheus", check=True, **options)


def test_the_configuration_is_valid():
    promtool("check", "config", "prometheus.yml")


def test_every_alert_is_seen_to_fire_and_to_stay_quiet():
    promtool("test", "rules", "alerts.test.yml")
    cases = [
        case for test in read_yaml("prometheus/alerts.test.yml")["tests"] for case in test["alert_rule_test"]
    ]
    seen = {(case["alertname"], bool(case["exp_alerts"])) for case in cases}
    assert seen == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


@contextmanager
def prometheus(folder, target_port):
    """The shipped configuration, aimed at a local service and sped up. Yields a function to query it."""
    config = read_yaml("prometheus/prometheus.yml")
    config["global"]["scrape_interval"] = "200ms"
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["job_name"] = JOB
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{target_port}"]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    process = subprocess.Popen([program("prometheus"), *flags], cwd=folder)
    try:
        with httpx.Client(base_url=f"http://{address}", trust_env=False) as http:

            def is_ready():
                with suppress(httpx.TransportError):
                    return http.get("/-/ready").is_success

            def query(text):
                return (
                    http.get("/api/v1/query", params={"query": text})
                    .raise_for_status()
                    .json()["data"]["result"]
                )

            wait_for(is_ready)
            yield query
    finally:
        process.kill()
        process.wait()


def test_every_query_finds_data_in_a_real_scrape(shop, shop_model, tmp_path):
    store = open_store(str(tmp_path / "store"), "default")
    store.publish(Model(shop_model.arrays, shop_model.manifest | {"latest_log_time": 1_700_000_000}))
    lease = Lease(store.learned, seconds=5)
    lease.take(Event())
    send(store, impressions=[impression("r")])
    Learner(store, lease, LearnSettings(tmp_path / "archive")).step()
    service = Service(tmp_path / "store")
    with prometheus(tmp_path, service.port) as query, service:

        def has_seen_traffic():
            service.http.post(
                "/v1/rank", json={"query": "watches", "lists": [[f"new{n}"] for n in range(999)]}
            ).raise_for_status()
            return query("rate(cyp_ads_scored_total[1m]) > 0")

        for request in shop.requests(100):
            request = {name: request[name] for name in ("query", "features", "ads", "candidates")}
            service.http.post("/v1/compose", json=request).raise_for_status()
        wait_for(has_seen_traffic)
        promtool("check", "metrics", input=service.http.get("/metrics").content)
        assert [text for text in PANEL_QUERIES if not query(text)] == []

        # A rule that names a missing series would stay quiet for ever.
        texts = PANEL_QUERIES + [rule["expr"] for rule in RULES]
        selectors = {found for text in texts for found in re.findall(r"cyp_\w+(?:{.*?})?", text)}
        assert [selector for selector in selectors if not query(selector)] == []

        met = {rule["alert"] for rule in RULES if query(rule["expr"])}
        assert met - {"CypSlow"} == {"CypDataStale", "CypUnknownAdsJump"}  # Slowness depends on the machine.

        (down,) = [rule["expr"] for rule in RULES if rule["alert"] == "CypDown"]
        service.process.terminate()
        wait_for(lambda: query(down))
