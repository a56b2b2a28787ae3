"""Finds the user's files whose meaning depends on another file: a log, a sidecar, or a part of the same dataset."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from codeact.messages import Message
from codeact.runtime import databases
from codeact.runtime.manifest import parents

_RASTERS = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2")
# Maps a sidecar's extension to the possible extensions of its main file, which has the same stem.
_BY_STEM = {
    **dict.fromkeys((".shx", ".dbf", ".qix", ".sbn", ".sbx"), (".shp",)),
    **dict.fromkeys((".cpg", ".dbt", ".fpt", ".cdx", ".mdx"), (".dbf", ".shp")),
    **dict.fromkeys((".tfw", ".jgw", ".pgw", ".j2w", ".wld"), _RASTERS),
    ".prj": (".shp", ".csv", ".asc", *_RASTERS),
    ".csvt": (".csv",),
    ".laccdb": (".accdb",),
    ".ldb": (".mdb",),
}
# These sidecars are named by adding an ending to the main file's whole name.
_ENDINGS = (*databases.SIDECARS, ".aux.xml", ".ovr", ".msk", ".xmp", "-metadata.json", ".bai", ".fai", ".tbi")
_LOCK_OR_CHECKSUM = re.compile(r"~\$(.+)|\.~lock\.(.+)#|\.(.+)\.crc")
_COLUMNAR = (".parquet", ".pq", ".orc", ".avro", ".arrow", ".feather")
# Matches the part of a path that marks a dataset. What comes before the match is the dataset's folder.
_DATASET_MARK = re.compile(
    r"(^|/)((_delta_log|\.hoodie|_versions)/|metadata/[^/]+\.metadata\.json$|[^/=]+=[^/]*/"
    r"|(_success|_metadata|_common_metadata|\.zarray|\.zgroup|zarr\.json|part[-._]\d[^/]*)$)"
)
_DATASET_FOLDER = re.compile(r".*?\.(parquet|zarr|gdb|lance|delta)(?=/)")


class Companions:
    """An index of the user's files by sidecar and dataset. Names are compared without case, as some file systems do."""

    def __init__(self, users_files: Iterable[str]) -> None:
        self._files = {path.lower(): path for path in users_files}
        self._extensions: dict[str, set[str]] = defaultdict(set)
        self._datasets: dict[str, str] = {}
        for lower, path in self._files.items():
            if not posixpath.basename(lower).startswith(("_", ".")):
                for folder in ("", *parents([lower])):
                    self._extensions[folder].add(_extension(lower))
            if named := _DATASET_FOLDER.match(lower):
                self._datasets[named[0]] = path
            elif mark := _DATASET_MARK.search(lower):
                self._datasets[lower[: mark.start()]] = path
        for lower, path in self._files.items():
            folder = posixpath.dirname(lower)
            if folder and _extension(lower) in _COLUMNAR and len(self._extensions[folder]) == 1:
                self._datasets[folder] = path

    def affected_by(self, path: str) -> str | None:
        """The file or dataset that reads differently once `path` is added, changed or removed."""
        lower = path.lower()
        if owner := next((self._files[name] for name in _owners(lower) if name in self._files), None):
            return owner
        folder, name = posixpath.split(lower)
        if name == "schema.ini" and self._extensions[folder] & {".csv", ".txt"}:
            return Message("the text tables beside it")
        if dataset := min(parents([lower]) & self._datasets.keys(), default=None):
            return "/".join(self._datasets[dataset].split("/")[: dataset.count("/") + 1]) + "/"
        # Results are saved in the top folder too, so a file there counts only if it looks like a part of the dataset.
        like_a_part = _DATASET_MARK.search(lower) or _extension(lower) in self._extensions[""] & {*_COLUMNAR}
        return Message("the dataset in this folder") if "" in self._datasets and like_a_part else None


def _owners(path: str) -> Iterator[str]:
    """The paths that `path` would be a sidecar of."""
    yield from (path.removesuffix(ending) for ending in _ENDINGS if path.endswith(ending))
    stem, extension = posixpath.splitext(path)
    yield from (stem + other for other in _BY_STEM.get(extension, ()))
    folder, name = posixpath.split(path)
    if match := _LOCK_OR_CHECKSUM.fullmatch(name):
        yield posixpath.join(folder, next(filter(None, match.groups())))


def _extension(path: str) -> str:
    return posixpath.splitext(path)[1]
