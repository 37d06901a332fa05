"""The Compose file through Compose itself, and the manifests through a real API server."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme

from tests.deploy.files import DEPLOY, manifests, program
from tests.processes.basics import free_port, wait_for


@pytest.mark.parametrize(("key", "learners"), [("", 0), ("secret", 1)])
def test_compose_accepts_its_file(tmp_path, key, learners):
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    output = subprocess.check_output(command, env=os.environ | {"DATA": str(tmp_path), "CYP_API_KEY": key})
    services = json.loads(output)["services"]
    assert services.keys() == {"redis", "trainer", "service", "learner", "prometheus"}
    assert services["learner"]["deploy"]["replicas"] == learners
    for service in services.values():
        assert service["read_only"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(Path(v["source"]).exists() for v in service["volumes"] if v["type"] == "bind")


@pytest.fixture
def kubectl(tmp_path):
    """Talks to an API server of its own, which has no nodes."""
    authority = trustme.CA()
    token = secrets.token_hex()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "server.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    (tmp_path / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    (tmp_path / "kubeconfig").touch()
    etcd = f"http://127.0.0.1:{free_port()}"
    peers = f"http://127.0.0.1:{free_port()}"
    port = free_port()
    servers = [
        f"etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peers}",
        f"""kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={port} --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --tls-cert-file=server.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv
            --service-account-key-file=server.pem --service-account-signing-key-file=key.pem
            --service-account-issuer=tests""",
    ]
    login = f"""--kubeconfig=kubeconfig --cache-dir=cache --server=https://127.0.0.1:{port} --token={token}
        --certificate-authority=authority.pem"""

    def run(*arguments):
        command = [program("kubectl"), *login.split(), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    with ExitStack() as stack:
        for name, *flags in map(str.split, servers):
            stack.callback(stack.enter_context(subprocess.Popen([program(name), *flags], cwd=tmp_path)).kill)
        wait_for(lambda: run("get", "namespace", "default").returncode == 0, 180)
        yield run


def test_kubernetes_accepts_the_manifests_under_its_restricted_policy(kubectl):
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted").check_returncode()
    assert "violate PodSecurity" in kubectl("create", "deployment", "lax", "--image=lax").stderr

    result = kubectl(
        "apply", "--kustomize", DEPLOY / "kubernetes", "--validate=strict", "--warnings-as-errors"
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count(" created") == len(manifests())

    learner = DEPLOY / "kubernetes/learner.yaml"
    result = kubectl("apply", "--filename", learner, "--validate=strict", "--warnings-as-errors")
    assert (result.returncode, result.stderr) == (0, "")
