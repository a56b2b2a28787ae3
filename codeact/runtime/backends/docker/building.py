"""The steps that every image's build shares: hashing its inputs, running tools, and `docker build`."""

import hashlib
import json
import subprocess
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePosixPath

from docker import auth
from docker.errors import NotFound

from codeact.errors import ImageError, os_reason
from codeact.messages import Message, joined
from codeact.runtime.backends.docker.engine import client, docker_errors

Progress = Callable[[str], None]
Files = Mapping[str, bytes]

_PACKAGE = Path(__file__).resolve().parents[3]
# A wheel carries sandbox/ and images/ inside the package; a checkout has them beside it.
SOURCES = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent


def recipe(name: str) -> bytes:
    """The contents of a file in images/."""
    try:
        return (SOURCES / "images" / name).read_bytes()
    except OSError as error:
        raise ImageError(
            Message(
                "Cannot read {path}: {reason}. Reinstall codeact.",
                path=error.filename,
                reason=os_reason(error),
            )
        ) from error


def tag_for(name: str, files: Files, *settings: str) -> str:
    """A tag that changes whenever any of an image's inputs does."""
    hashes = sorted((path, hashlib.sha256(data).hexdigest()) for path, data in files.items())
    return f"{name}:{hashlib.sha256(ascii((settings, hashes)).encode()).hexdigest()[:16]}"


def exists(tag: str) -> bool:
    """Whether the daemon has an image with this tag."""
    with docker_errors(Message("looking for the image {tag}", tag=tag)):
        try:
            client().images.get(tag)
        except NotFound:
            return False
    return True


def architecture() -> str:
    """The daemon's architecture, which need not be the host's: "amd64" or "arm64"."""
    with docker_errors(Message("asking for its architecture")):
        found = str(client().version()["Arch"])
    if found not in ("amd64", "arm64"):
        raise ImageError(
            Message("This Docker runs on {found}, and the sandbox needs one on amd64 or arm64.", found=found)
        )
    return found


def run_tool(
    command: Sequence[str | Path], doing: Message, *, cwd: Path, env: Mapping[str, str] | None = None
) -> None:
    """Run a program on the host. If it fails, the error holds the last lines that it printed."""
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise ImageError(
            Message(
                "Failed while {doing}: cannot run {command} ({reason}).",
                doing=doing,
                command=command[0],
                reason=os_reason(error),
            )
        ) from error
    if done.returncode:
        raise ImageError(
            joined(
                [Message("Failed while {doing}:", doing=doing), *done.stdout.strip().splitlines()[-8:]], "\n"
            )
        )


def docker_build(
    tag: str,
    files: Files,
    arguments: Mapping[str, str],
    *,
    site: Path | None = None,
    network: bool = False,
    fresh: bool = False,
) -> None:
    """Build an image from `files`, which include the Dockerfile.

    The folder `site` is added to the context as "site".
    """
    with tempfile.TemporaryFile(dir=site.parent if site else None) as context:
        with tarfile.open(fileobj=context, mode="w") as tar:
            _add_files(tar, files)
            if site:
                tar.add(site, "site", filter=_readable_by_all)
        context.seek(0)
        with docker_errors(Message("building {tag}", tag=tag)):
            _choose_logins(pulls=network)
            events = client().api.build(
                fileobj=context,
                custom_context=True,
                tag=tag,
                buildargs=dict(arguments),
                network_mode=None if network else "none",
                use_config_proxy=network,
                nocache=fresh,
                rm=True,
                forcerm=True,
                decode=True,
            )
            log: deque[str] = deque(maxlen=8)
            for event in events:
                log.extend(filter(str.strip, event.get("stream", "").splitlines()))
                if "error" in event:
                    raise ImageError(
                        joined(
                            [Message("Could not build {tag}: {error}", tag=tag, error=event["error"]), *log],
                            "\n",
                        )
                    )


def _choose_logins(pulls: bool) -> None:
    """Make the next build use the user's registry logins only if it pulls an image and they can be read.

    Before a build, the SDK asks every credential helper for all its logins, although a public image needs none.
    """
    if pulls:
        # A credential helper can be any program, so it may be missing or print anything.
        with suppress(Exception):
            auth.load_config().get_all_credentials()  # type: ignore[no-untyped-call]
            client().api.reload_config()
            return
    with tempfile.NamedTemporaryFile("w") as config:
        # Add a dummy entry, because with none the SDK falls back to the user's configuration file.
        json.dump({"auths": {"registry.invalid": {}}}, config)
        config.flush()
        client().api.reload_config(config.name)


def archive(files: Files) -> bytes:
    """A tar archive of `files`."""
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        _add_files(tar, files)
    return buffer.getvalue()


def _add_files(tar: tarfile.TarFile, files: Files) -> None:
    # Add each folder explicitly, because Docker may create an implied folder that other users cannot read.
    for folder in sorted({folder for name in files for folder in PurePosixPath(name).parents[:-1]}):
        entry = tarfile.TarInfo(str(folder))
        entry.type, entry.mode = tarfile.DIRTYPE, 0o755
        tar.addfile(entry)
    for name, data in files.items():
        entry = tarfile.TarInfo(name)
        entry.size = len(data)
        tar.addfile(entry, BytesIO(data))


def _readable_by_all(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Make a file readable by everyone, whatever the builder's umask was, because the sandbox can run under any
    uid.
    """
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    # A whole number of seconds needs no extended header.
    entry.mtime = int(entry.mtime)
    return entry
