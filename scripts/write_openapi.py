"""Regenerates openapi.yaml: `python scripts/write_openapi.py`."""

from pathlib import Path

import yaml

from cyp_service.app import create_app
from cyp_service.settings import Settings

if __name__ == "__main__":
    document = create_app(Settings.model_construct()).rest.openapi()
    Path(__file__).parents[1].joinpath("openapi.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
