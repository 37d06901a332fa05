"""Regenerates openapi.yaml: `python scripts/write_openapi.py`."""

import json
from pathlib import Path

import yaml

from cyp_service.app import create_app
from cyp_service.metrics import Metrics
from cyp_service.models import ServedModels
from cyp_service.settings import ServiceSettings

if __name__ == "__main__":
    app = create_app(ServiceSettings.model_construct(), ServedModels(), Metrics(workers=1), reload=None)
    document = json.loads(json.dumps(app.other_routes.openapi()))  # Or shared values would be YAML aliases.
    Path(__file__).parents[1].joinpath("openapi.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
