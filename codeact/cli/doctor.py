"""What `codeact doctor` examines."""

from collections.abc import Callable, Iterator
from typing import Literal

from codeact.backends.docker import enforcement, engine
from codeact.backends.docker.building import exists
from codeact.backends.docker.image import image_tag
from codeact.cli import lockdown
from codeact.errors import CodeActError, ImageError, ModelError
from codeact.runtime.limits import Limits
from codeact.settings import Settings
from codeact.store.store import Store
from codeact.values import Value

_OLLAMA_SECONDS = 10


class Check(Value):
    """The `detail` of one that failed says how to fix it."""

    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


def examine(settings: Settings) -> Iterator[Check]:
    yield _check("store", lambda: _store(settings))
    yield (docker := _check("docker", _docker))
    yield (image := _check("image", lambda: _image(settings), after=docker))
    if image.status == "ok":
        yield from _lockdown(settings)
    else:
        yield Check(name="lock-down", status="skipped", detail="it needs the image")
    server = None
    if not settings.model.startswith("openai:"):
        yield (server := _check("ollama", lambda: _ollama(settings)))
    yield _check("model", lambda: _model(settings), after=server)


def _check(name: str, look: Callable[[], str], after: Check | None = None) -> Check:
    if after and after.status != "ok":
        return Check(name=name, status="skipped", detail=f"it needs {after.name}")
    try:
        return Check(name=name, status="ok", detail=look())
    except CodeActError as error:
        return Check(name=name, status="failed", detail=str(error))


def _store(settings: Settings) -> str:
    return f"{settings.home}, sessions: {len(Store(settings.home).sessions())}"


def _docker() -> str:
    with engine.docker_errors("asking for its version"):
        about = engine.client().version()
    name = "Podman " if enforcement.describe().is_podman else ""
    return f"{name}{about.get('Version')} on {about.get('Os')}/{about.get('Arch')}"


def _image(settings: Settings) -> str:
    if not exists(tag := settings.image or image_tag()):
        raise ImageError(f"Docker has no image {tag}. Build it with `codeact image build`.")
    return tag


def _lockdown(settings: Settings) -> Iterator[Check]:
    try:
        limits = Limits(**settings.model_dump(include={"memory", "disk"}, exclude_none=True))
        seen = lockdown.look_inside(limits, settings.image)
    except CodeActError as error:
        yield Check(name="lock-down", status="failed", detail=str(error))
        return
    for name, holds, detail in lockdown.judge(seen, limits):
        yield Check(name=name, status="ok" if holds else "failed", detail=detail)


def _ollama(settings: Settings) -> str:
    import httpx

    from codeact.models.ollama_address import is_loopback, ollama_url, unreachable, without_login

    url = ollama_url(settings.base_url)
    try:
        reply = httpx.get(f"{url}/api/version", timeout=_OLLAMA_SECONDS, trust_env=not is_loopback(url))
        return f"{reply.raise_for_status().json()['version']} at {without_login(url)}"
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError, LookupError, TypeError):
        raise ModelError(unreachable(url)) from None


def _model(settings: Settings) -> str:
    from codeact.models.model import check_model

    check_model(settings.model, settings.base_url)
    return f"{settings.model} (not contacted)" if settings.model.startswith("openai:") else settings.model
