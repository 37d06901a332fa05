"""The service's settings. Each is also an environment variable, CYP_ and its name in capitals."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from cyp_model.errors import CypError
from cyp_model.stores.stream import DEFAULT_STREAM_BYTES


class ServiceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CYP_", env_ignore_empty=True, frozen=True)

    store: str = Field("./cyp-store", repr=False)
    model_name: str = "default"
    model_version: str | None = None
    cache_dir: Path | None = None
    poll_seconds: float = Field(0.25, gt=0, le=3600)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: int = Field(1, ge=1)
    keep_alive_seconds: int = Field(620, ge=1)  # Longer than proxies keep an idle connection.
    drain_seconds: int = Field(1, ge=0)

    api_key: SecretStr | None = None
    admin_token: SecretStr | None = None

    candidate_share: float = Field(0, ge=0, le=1)
    shadow_share: float = Field(0, ge=0, le=1)

    max_body_bytes: int = Field(2 << 20, ge=1)
    max_feedback_bytes: int = Field(DEFAULT_STREAM_BYTES, ge=1)
    max_queue_seconds: float = Field(0.5, gt=0)
    body_timeout_seconds: float = Field(10, gt=0)

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False
    log_queries: bool = False
    playground: bool = False
    playground_feedback: bool = False  # Its clicks are made up, and must not teach a model that is in use.
    playground_values: dict[str, list[str]] = {}


def read_settings(**given: Any) -> ServiceSettings:
    """Values that are given, and not None, win over the environment."""
    try:
        return ServiceSettings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise CypError(f"the setting {name} (CYP_{name.upper()}) is wrong: {first['msg'].lower()}") from None
