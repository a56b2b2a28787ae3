"""Fetches wheels for the image's platform. This runs on the host, so it never executes a package's code."""

import configparser
import os
import re
import shutil
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uv import find_uv_bin

from codeact.errors import ImageError, UsageError
from codeact.messages import Message
from codeact.runtime.backends.docker.building import architecture, recipe, run_tool

_PLATFORMS = {"amd64": "x86_64-manylinux_2_36", "arm64": "aarch64-manylinux_2_36"}
_VERSION = r" *(?:[=!~]=|[<>]=?) *[0-9][0-9a-z.+!*]*"
_REQUIREMENT = re.compile(rf"[a-z0-9](?:[\w.-]*[a-z0-9])?(?:{_VERSION}(?: *,{_VERSION})*)?", re.I | re.A)
# Installers treat a name with one of these endings as a file.
_ARCHIVE = re.compile(r"\.(?:whl|zip|egg|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|zst)(?![\w.-])", re.I)


def check_packages(packages: Sequence[str]) -> list[str]:
    """The packages, normalised and sorted. Anything other than a name with optional versions is refused."""
    if isinstance(packages, str):
        packages = [packages]
    for package in packages:
        if not isinstance(package, str) or not _REQUIREMENT.fullmatch(package) or _ARCHIVE.search(package):
            raise UsageError(
                Message(
                    "{package!r} is not a package's name and version, like jieba or polars==1.9.0.",
                    package=package,
                )
            )
    return sorted({package.replace(" ", "").lower() for package in packages})


def install_wheels(packages: Sequence[str], target: Path, present: Sequence[str] = ()) -> list[str]:
    """Unpack `packages` and what they need into `target`, leaving out the image's libraries and those `present`.

    The chosen versions are compatible with the packages that are left out. Returns the unpacked packages, each
    as "name==version".
    """
    wanted, locked = check_packages(packages), recipe("requirements.txt").decode()
    locked = "\n".join([locked, *(_canonical(pin) for pin in check_packages(present))])
    doing = Message(
        "fetching {wanted} (wheels only, and they must suit the image's libraries)", wanted=", ".join(wanted)
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "wanted.in").write_text("\n".join(wanted))
        (scratch / "image.txt").write_text(locked)
        resolve = ["compile", "wanted.in", "-c", "image.txt", "-o", "all.txt", "--no-header", "--no-annotate"]
        _uv(resolve, doing, scratch)
        added = sorted(set((scratch / "all.txt").read_text().split()) - set(locked.split()))
    _unpack(check_packages(added), target, doing)
    return added


def install_libraries(target: Path) -> None:
    """Unpack the image's own locked libraries into `target`."""
    _unpack(recipe("requirements.txt").decode().split(), target, Message("fetching the sandbox's libraries"))


def _canonical(pin: str) -> str:
    name, _, version = pin.partition("==")
    return f"{re.sub(r'[-_.]+', '-', name)}=={version}"


def install_project(checkout: Path, extra: str, target: Path) -> None:
    """Unpack a checkout of codeact, and all that it needs with `extra`, into `target`."""
    options = ["--no-binary=codeact", "--link-mode=copy", f"--target={target.resolve()}"]
    _uv(
        ["install", *options, f"{checkout}[{extra}]"],
        Message("fetching the server's libraries"),
        target.parent,
    )


def _unpack(pins: list[str], target: Path, doing: Message) -> None:
    target.mkdir(parents=True, exist_ok=True)
    if not pins:
        return
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--no-deps", "--no-compile-bytecode", "--link-mode=copy", f"--target={target.resolve()}"]
        _uv(["install", *options, *pins], doing, Path(scratch))
    # Remove the launcher scripts, which point to the host's interpreter.
    shutil.rmtree(target / "bin", ignore_errors=True)
    (target / ".lock").unlink(missing_ok=True)


def _uv(arguments: list[str], doing: Message, scratch: Path) -> None:
    try:
        program = find_uv_bin()
    except FileNotFoundError as error:
        raise ImageError(
            Message("The uv program is missing. Run `pip install --force-reinstall uv`.")
        ) from error
    options = [
        "--only-binary=:all:",
        f"--python={sys.executable}",
        "--python-version=3.11",
        f"--python-platform={_PLATFORMS[architecture()]}",
        "--color=never",
        "--quiet",
    ]
    run_tool([program, "pip", *arguments, *options], doing, cwd=scratch, env=_mirrors() | os.environ)


def _mirrors() -> dict[str, str]:
    """pip's settings as uv's environment variables, since uv does not read them. uv's own settings take priority."""
    pip = _pip_settings()
    names = {"cert": "SSL_CERT_FILE", "trusted-host": "UV_INSECURE_HOST"}
    if not _uv_names_an_index():
        names |= {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_EXTRA_INDEX_URL"}
    return {theirs: pip[name].strip().replace("\n", " ") for name, theirs in names.items() if pip.get(name)}


def _pip_settings() -> dict[str, str]:
    files = [
        Path("/etc/pip.conf"),
        Path.home() / ".pip/pip.conf",
        Path.home() / "Library/Application Support/pip/pip.conf",
        _config_home() / "pip/pip.conf",
        Path(sys.prefix, "pip.conf"),
    ]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    parser = configparser.RawConfigParser(strict=False)
    for file in [] if chosen == os.devnull else [*files, Path(chosen)]:
        with suppress(configparser.Error, UnicodeError):
            parser.read(file, encoding="utf-8")
    pairs = [pair for name in ("global", "install") if name in parser for pair in parser.items(name)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}


def _uv_names_an_index() -> bool:
    if os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return True
    for file in (os.environ.get("UV_CONFIG_FILE", ""), _config_home() / "uv/uv.toml", "/etc/uv/uv.toml"):
        with suppress(OSError, ValueError):
            settings = tomllib.loads(Path(file).read_text(encoding="utf-8"))
            if {"index", "index-url"} & {*settings, *settings.get("pip", {})}:
                return True
    return False


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
