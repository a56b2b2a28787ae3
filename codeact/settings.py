"""Settings: flags first, then CODEACT_* variables, then the user's config.toml."""

import difflib
import functools
import getpass
import tomllib
import zoneinfo
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from codeact.errors import UsageError
from codeact.messages import Message
from codeact.values import explain

DEFAULT_MODEL = "qwen3:4b-instruct"
MIN_CONTEXT = 512
#: What may come before the colon in a model's name. Any other name is Ollama's.
SERVICES = ("openai", "deepseek", "anthropic")


def service_of(model: str) -> str | None:
    """The service that a model's name begins with, or None for a model in Ollama."""
    prefix, colon, _ = model.partition(":")
    return prefix if colon and prefix in SERVICES else None


def config_path() -> Path:
    """Where the user's config.toml is."""
    return platformdirs.user_config_path("codeact") / "config.toml"


def current_user() -> str:
    """The login name, under which a decision is recorded unless another is given."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


@functools.cache
def check_zone_name(name: str) -> str:
    """The name of a time zone, in its proper case. Raises `ValueError` if there is no such zone."""
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones() - {"localtime"}}
    if name.lower() not in zones:
        close = difflib.get_close_matches(name.lower(), zones, 1)
        example = zones[close[0]] if close else "Asia/Shanghai"
        raise ValueError(
            Message("{name!r} is not a time zone; write a name such as {example}", name=name, example=example)
        )
    return zones[name.lower()]


class Settings(BaseSettings):
    """The user's settings. Keyword arguments override `CODEACT_*` variables, which override config.toml.

    None, as an argument or as a value, means that the setting was not given.
    """

    model_config = SettingsConfigDict(
        env_prefix="CODEACT_",
        env_ignore_empty=True,
        frozen=True,
        protected_namespaces=(),
        allow_inf_nan=False,
    )

    model: str = Field(default=DEFAULT_MODEL, min_length=1)
    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("codeact"))
    base_url: str | None = None
    context: int | None = Field(default=None, ge=MIN_CONTEXT)
    temperature: float | None = Field(default=None, ge=0)
    thinking: bool | None = None
    reply_tokens: PositiveInt | None = None
    mode: str | None = None
    image: str | None = None
    ask: str | None = None
    allow: Annotated[tuple[str, ...] | None, NoDecode] = None
    deny: Annotated[tuple[str, ...] | None, NoDecode] = None
    steps: PositiveInt | None = None
    attempts: PositiveInt | None = None
    timeout: PositiveFloat | None = None
    memory: int | str | None = None
    disk: int | str | None = None
    timezone: str | None = None
    # On a CPU, a model takes over five minutes to read a full context window, and sends nothing meanwhile.
    model_silence: PositiveFloat = 600
    model_timeout: PositiveFloat = 1800
    download_allow: Annotated[tuple[str, ...] | str, NoDecode] = ()
    download_size: int | str = "100m"
    download_seconds: PositiveFloat = 100
    databases: dict[str, str] | None = Field(default=None, repr=False)
    query_seconds: PositiveFloat = 100
    query_size: int | str = "300m"

    def __init__(self, **flags: Any) -> None:
        try:
            super().__init__(**{name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise UsageError(
                Message(
                    "Bad setting: {error}. Check the flags, the CODEACT_* variables and {config_path}.",
                    error=explain(error),
                    config_path=config_path(),
                )
            ) from None
        except SettingsError:
            raise UsageError(
                Message('CODEACT_DATABASES is JSON, as in {"erp": "postgresql://user@host/name"}.')
            ) from None

    @field_validator("allow", "deny", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str | None) -> str | None:
        return name and check_zone_name(name)

    @field_validator("home")
    @classmethod
    def _expand_tilde(cls, home: Path) -> Path:
        try:
            return home.expanduser()
        except RuntimeError:
            raise ValueError(Message("there is no home directory for {home}", home=home)) from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, InitSettingsSource(settings_cls, _read_config())


def _read_config() -> dict[str, Any]:
    path = config_path()
    try:
        # Notepad starts a file with a byte order mark.
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(
            Message("Cannot read {path}: {error}. Correct the file or remove it.", path=path, error=error)
        ) from None
