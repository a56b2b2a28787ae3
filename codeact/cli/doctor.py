"""The checks of `codeact doctor`: the store, Docker, the image, the lock-down and the model."""

import os
import secrets
from collections.abc import Callable, Iterator
from typing import Literal

from pydantic import ValidationError

from codeact.errors import CodeActError, ImageError, ModelError, SandboxError
from codeact.messages import Message, Text, joined, text_of
from codeact.runtime.backends.docker import enforcement, engine
from codeact.runtime.backends.docker.building import exists
from codeact.runtime.backends.docker.enforcement import OVERRIDE_REMEDY, InForce, Verdict, at_most, expect
from codeact.runtime.backends.docker.image import image_tag
from codeact.runtime.backends.limits import Limits, spell_size
from codeact.runtime.sandbox import Sandbox
from codeact.session.stored import StoredSessions
from codeact.settings import Settings, service_of
from codeact.values import Value

_OLLAMA_SECONDS = 10

_CANARY = "CODEACT_DOCTOR_CANARY"
_PROBE = """
import glob, json, os, resource
from sandbox.lockdown import describe, limit

def read(*paths):
    return next((open(path).read().strip() for path in paths if os.path.exists(path)), "")

mounts = {line.split()[1]: line.split()[2:4] for line in read("/proc/self/mounts").splitlines()}
both, memory = limit("memory/memory.memsw.limit_in_bytes"), limit("memory.max", "memory/memory.limit_in_bytes")
print(json.dumps({
    **describe(),
    "interfaces": [path.split("/")[-2] for path in glob.glob("/sys/class/net/*/flags") if int(read(path), 16) & 1],
    "writable": {place: kind for place, (kind, options) in mounts.items() if "rw" in options.split(",")},
    "disk": max((size := os.statvfs(place)).f_blocks * size.f_frsize for place in ("/workspace", "/tmp", "/dev/shm")),
    "swap": both - memory if both and memory else limit("memory.swap.max"),
    "has_swap": len(read("/proc/swaps").splitlines()) > 1,
    "open_files": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "environment": list(os.environ),
}))
"""
# File systems that are not backed by the host's disk.
_VIRTUAL = {"tmpfs", "proc", "devpts", "mqueue", "devtmpfs"}
_MOST_OPEN_FILES = 65536
_ROUNDING = 1 << 20


class Check(Value):
    """The result of one check. If the check failed, `detail` says how to fix the problem."""

    name: Text
    status: Literal["ok", "limited", "failed", "skipped"]
    detail: Text


def examine(settings: Settings, try_model: bool = False) -> Iterator[Check]:
    """Run every check, in order. With `try_model`, give the model a few tasks too."""
    yield _check(Message("store"), lambda: _store(settings))
    yield (docker := _check("docker", _docker))
    yield (image := _check(Message("image"), lambda: _image(settings), after=docker))
    if image.status == "ok":
        yield from _lockdown(settings)
    else:
        yield Check(name=Message("lock-down"), status="skipped", detail=Message("it needs the image"))
    server = None
    if not service_of(settings.model):
        yield (server := _check("ollama", lambda: _ollama(settings)))
    yield (model := _check(Message("model"), lambda: _model(settings, try_model), after=server))
    if try_model and model.status == image.status == "ok":
        from codeact.cli.model_probe import ModelProbe

        for name, status, detail in ModelProbe(settings).run():
            yield Check(name=name, status=status, detail=detail)


def _check(name: str, run: Callable[[], str], after: Check | None = None) -> Check:
    if after and after.status != "ok":
        return Check(name=name, status="skipped", detail=Message("it needs {name}", name=after.name))
    try:
        return Check(name=name, status="ok", detail=run())
    except CodeActError as error:
        return Check(name=name, status="failed", detail=text_of(error))


def _store(settings: Settings) -> str:
    return Message(
        "{home}, sessions: {count}",
        home=settings.home,
        count=len(StoredSessions.at(settings.home).summaries()),
    )


def _docker() -> str:
    with engine.docker_errors(Message("asking for its version")):
        about = engine.client().version()
    version = joined(["Podman" if enforcement.describe().is_podman else None, about.get("Version")])
    return Message(
        "{version} on {platform}", version=version, platform=f"{about.get('Os')}/{about.get('Arch')}"
    )


def _image(settings: Settings) -> str:
    if not exists(tag := settings.image or image_tag()):
        raise ImageError(Message("Docker has no image {tag}. Build it with `codeact image build`.", tag=tag))
    return tag


def _lockdown(settings: Settings) -> Iterator[Check]:
    try:
        limits = Limits(**settings.model_dump(include={"memory", "disk"}, exclude_none=True))
        seen = inspect_container(limits, settings.image)
    except CodeActError as error:
        yield Check(name=Message("lock-down"), status="failed", detail=text_of(error))
        return
    for name, holds, detail in judge(seen, limits):
        yield Check(name=name, status="ok" if holds else "failed", detail=detail)


def _ollama(settings: Settings) -> str:
    import httpx

    from codeact.models.ollama_address import is_loopback, ollama_address, unreachable

    address = ollama_address(settings.base_url)
    url = address.url
    try:
        with httpx.Client(trust_env=not is_loopback(url), event_hooks={"request": [address.sign]}) as http:
            reply = http.get(f"{url}/api/version", timeout=_OLLAMA_SECONDS)
        return Message("{version} at {url}", version=reply.raise_for_status().json()["version"], url=url)
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError, LookupError, TypeError):
        raise ModelError(unreachable(url)) from None


def _model(settings: Settings, will_be_tried: bool) -> str:
    from codeact.models.model import check_model

    check_model(settings.model, settings.base_url)
    untried = service_of(settings.model) and not will_be_tried
    return (
        Message("{model} (not contacted; --model tries it)", model=settings.model)
        if untried
        else settings.model
    )


class ContainerReport(InForce):
    """What a container reports about its own limits. This adds to the fields that every start checks."""

    interfaces: list[str]
    writable: dict[str, str]
    disk: int
    swap: int | None
    has_swap: bool
    open_files: int
    environment: list[str]


def inspect_container(limits: Limits, image: str | None) -> ContainerReport:
    """Start a container, and have it report its limits."""
    os.environ[_CANARY] = secrets.token_hex(4)
    with Sandbox(limits=limits, image=image) as box:
        cell = box.run(_PROBE)
    try:
        return ContainerReport.model_validate_json(cell.stdout)
    except ValidationError:
        raise SandboxError(
            Message(
                "The sandbox could not describe itself ({error}). Run `codeact image build --force`.",
                error=cell.error or cell.status,
            )
        ) from None


def judge(seen: ContainerReport, limits: Limits) -> Iterator[Verdict]:
    """A verdict on whether each protection is in force."""
    outside = sorted(set(seen.interfaces) - {"lo"})
    on_disk = sorted(place for place, kind in seen.writable.items() if kind not in _VIRTUAL)
    yield expect(Message("network"), not outside, Message("no interface but loopback"), outside)
    yield expect(
        Message("file system"), not on_disk, Message("a read-only root, and only memory to write to"), on_disk
    )
    yield expect(
        Message("environment"),
        _CANARY not in seen.environment,
        Message("none of the host's variables"),
        Message("the host's variables"),
    )
    yield from enforcement.judge(seen, limits)
    yield at_most(Message("swap"), seen.swap if seen.has_swap else 0, 0, Message("none"))
    for name, size, most, spelled in (
        (Message("disk"), seen.disk, limits.disk_bytes + _ROUNDING, spell_size(seen.disk)),
        (Message("open files"), seen.open_files, _MOST_OPEN_FILES, str(seen.open_files)),
    ):
        holds = 0 < size <= most
        yield (
            name,
            holds,
            spelled
            if holds
            else Message(
                "The limit is not in force: found {found}. {remedy}",
                found=spelled,
                remedy=OVERRIDE_REMEDY,
            ),
        )
