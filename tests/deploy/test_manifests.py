import kubernetes_validate
import pytest
import typer

from cyp_cli.main import app
from cyp_model.errors import CypError
from cyp_service.settings import ServiceSettings
from cyp_service.worker import SHUTDOWN_SECONDS
from cyp_trainer.gate import Refused
from tests.deploy.files import DEPLOY, manifests, read_yaml

KINDS = manifests()
COMPOSE = read_yaml("compose.yaml")["services"]
JOB = KINDS["CronJob"]["spec"]["jobTemplate"]["spec"]
SERVICE_POD = KINDS["Deployment"]["spec"]["template"]
TRAINER_POD = JOB["template"]
(SERVICE,) = SERVICE_POD["spec"]["containers"]
(TRAINER,) = TRAINER_POD["spec"]["containers"]
LEARNING = read_yaml("kubernetes/learner.yaml")
LEARNER_POD = LEARNING["spec"]["template"]
(LEARNER,) = LEARNER_POD["spec"]["containers"]
KUBERNETES = "1.34"


@pytest.mark.parametrize("manifest", [*KINDS.values(), LEARNING], ids=[*KINDS, "learner"])
def test_a_manifest_fits_the_kubernetes_schema(manifest):
    kubernetes_validate.validate(manifest, KUBERNETES, strict=True)


def test_the_validator_refuses_a_misspelt_field():
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(KINDS["Service"] | {"spec": {"selecter": {}}}, KUBERNETES, strict=True)


def test_every_manifest_but_the_learners_is_applied():
    listed = read_yaml("kubernetes/kustomization.yaml")["resources"]
    files = {path.name for path in (DEPLOY / "kubernetes").iterdir()}
    assert files == {*listed, "learner.yaml", "kustomization.yaml"}


def test_selectors_pick_the_service_alone():
    selectors = [KINDS[kind]["spec"]["selector"] for kind in ("Service", "Deployment", "PodDisruptionBudget")]
    for selector in selectors:
        labels = selector.get("matchLabels", selector).items()
        assert labels <= SERVICE_POD["metadata"]["labels"].items()
        assert not labels <= TRAINER_POD["metadata"]["labels"].items()
        assert not labels <= LEARNER_POD["metadata"]["labels"].items()


@pytest.mark.parametrize("command", [LEARNER["args"], COMPOSE["learner"]["command"]])
def test_the_learner_does_not_start_without_a_key(command, monkeypatch):
    monkeypatch.setenv("CYP_API_KEY", "")
    with pytest.raises(CypError, match="CYP_API_KEY is not set"):
        app(command, standalone_mode=False)


@pytest.mark.parametrize("command", [SERVICE["args"], TRAINER["args"], COMPOSE["trainer"]["command"]])
def test_cyp_takes_the_containers_arguments(command):
    name, *arguments = command
    typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_every_variable_is_a_setting():
    names = {variable["name"] for variable in SERVICE["env"] + TRAINER["env"] + LEARNER["env"]}
    names |= {name for service in COMPOSE.values() for name in service.get("environment", ())}
    assert names <= {f"CYP_{name.upper()}" for name in ServiceSettings.model_fields}


def test_a_stopping_service_is_given_time_to_finish():
    needed = ServiceSettings.model_fields["drain_seconds"].default + SHUTDOWN_SECONDS
    pre_stop = SERVICE["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert SERVICE_POD["spec"]["terminationGracePeriodSeconds"] > pre_stop + needed
    assert int(COMPOSE["service"]["stop_grace_period"].removesuffix("s")) > needed


def test_a_refused_model_is_not_trained_again():
    assert JOB["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"] == [Refused.exit_code]
