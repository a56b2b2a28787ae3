"""Random changes to files, each as lines of Python and as what those lines do to a tree of items."""

import os
import posixpath
from dataclasses import replace

from tests.folders.databases import CONNECT, CREATE, ENDINGS
from tests.folders.listing import Item, readable
from tests.folders.model import Unspecified, is_private, parents, shut_out, within

# Files and folders use the same names, so that a file sometimes replaces a folder, and the reverse.
_NAMES = ("a", "b", "out", "notes.txt", "销售 2024.csv", "-r 'x\".txt", "100%41.txt", "report.docx")
#: The user's file names that are not UTF-8, keyed by how a session spells them.
ODD = {
    readable(name): os.fsdecode(name)
    for name in ("报表.txt".encode("gbk"), "资料".encode("gbk"), b"caf\xe9.txt")
}
_YEAR_NS = 365 * 86400 * 10**9
_PRELUDE = f"""\
import os, pathlib, shutil
{CONNECT}
try: connections
except NameError: connections = {{}}
"""


class Edits:
    """What a cell and the user can both do. No path is changed twice, so any edit can follow any other."""

    def __init__(self, tree, rng, numbers, umask):
        self.tree, self.lines, self.made = dict(tree), [], set()
        self._rng, self._numbers, self._umask, self._used = rng, numbers, umask, set()
        self._blank = Item("file", b"", 0o666 & ~umask, usual=0o644, made=True)

    def create(self, path=None):
        self._write(path or self._new())

    def overwrite(self, path=None):
        self._write(path or self._old("file", writable=True))

    def delete(self, path=None):
        path = path or self._old("file", "database", "folder")
        self._do("shutil.rmtree({})" if self.tree[path].kind == "folder" else "os.remove({})", path)
        for gone in (path, *within(self.tree, path)):
            del self.tree[gone]

    def make_folder(self, path=None):
        self._do("os.mkdir({})", path := path or self._new())
        self.tree[path] = Item("folder", None, 0o777 & ~self._umask, usual=0o755, made=True)

    def rename(self):
        self._move(self._old("file", "folder"), self._new())

    def rename_over(self):
        self._move(*self._two_alike())

    def swap(self):
        (first, second), spare = self._two_alike(), self._new()
        for source, target in ((first, spare), (second, first), (spare, second)):
            self._move(source, target)

    def chmod(self):
        item = self.tree[path := self._old("file", "database", "folder", writable=True)]
        modes = (0o700, 0o750, 0o755) if item.kind == "folder" else (0o600, 0o640, 0o644, 0o755)
        usual = item.made and (0o755 if item.kind == "folder" else 0o644)
        self._chmod(path, self._rng.choice([mode for mode in modes if mode not in (item.mode, usual)]))

    def file_to_folder(self):
        self.delete(path := self._old("file", plain=True))
        self.make_folder(path)
        self._write(f"{path}/part.txt")

    def folder_to_file(self):
        self.delete(path := self._old("folder", plain=True))
        self._write(path)

    def _write(self, path):
        number, old = next(self._numbers), self.tree.get(path, self._blank)
        content = b"text %05d\n" % number
        self._do(f"pathlib.Path({{}}).write_bytes({content!r})", path)
        self.tree[path] = replace(old, content=content, time=f"write {number}")
        self.made.add(path)

    def _move(self, source, target):
        moved = (source, *within(self.tree, source))
        self._check_no_twin(moved)
        self._do("os.replace({}, {})", source, target)
        for path in moved:
            self.tree[target + path.removeprefix(source)] = self.tree.pop(path)

    def _chmod(self, path, mode):
        self._do(f"os.chmod({{}}, {mode:#o})", path)
        self.tree[path] = replace(self.tree[path], mode=mode, usual=None)

    def _check_no_twin(self, paths):
        """Skip files whose bytes equal another file's, since nothing shows which of the two was moved or copied."""
        for item in (self.tree[path] for path in paths if self.tree[path].content):
            if sum(other.content == item.content for other in self.tree.values()) > 1:
                raise Unspecified

    def _do(self, line, *paths):
        self.lines.append(line.format(*(repr(self._spelled(path)) for path in paths)))

    def _spelled(self, path):
        return path

    def _old(self, *kinds, writable=False, plain=False):
        return self._take(
            path
            for path, item in self.tree.items()
            if item.kind in kinds and (item.mode & 0o200 or not writable) and not (plain and path in ODD)
        )

    def _two_alike(self):
        one = self.tree[first := self._old("file", writable=True)]
        access = ("file", one.mode, one.usual, shut_out(self.tree, first))
        return first, self._take(
            p for p, i in self.tree.items() if (i.kind, i.mode, i.usual, shut_out(self.tree, p)) == access
        )

    def _new(self, names=_NAMES):
        folders = [path for path, item in self.tree.items() if item.kind == "folder" and path.count("/") < 2]
        folder = self._rng.choice(["", self._rng.choice(["", *sorted(folders)])])
        return self._take({posixpath.join(folder, name) for name in names} - self.tree.keys())

    def _take(self, paths):
        above = {parent for path in self._used for parent in parents(path)}
        free = [
            p for p in paths if "~$" not in p and p not in above and self._used.isdisjoint({p, *parents(p)})
        ]
        if not free:
            raise Unspecified
        self._used.add(path := self._rng.choice(sorted(free)))
        return path


class UserEdits(Edits):
    """Edits that the user makes on the host. Databases, links, pipes and Office's lock files are left in place."""

    MIX = {
        "create": 3,
        "overwrite": 4,
        "delete": 1,
        "make_folder": 1,
        "rename": 1,
        "chmod": 1,
        "file_to_folder": 1,
        "folder_to_file": 1,
        "overwrite_unseen": 1,
        "protect": 1,
    }

    def __init__(self, root, tree, rng, numbers):
        super().__init__(tree, rng, numbers, 0o022)
        self._root = root
        # A database is moved or deleted by its own program, which knows of its logs.
        self._used = {path for path, item in tree.items() if item.kind in ("database", "link", "special")}
        self._used |= {path for path in tree if "~$" in path}

    def carry_out(self):
        exec("\n".join(["import os, pathlib, shutil", *self.lines]), {})

    def overwrite_unseen(self):
        """Change a file's content without changing its size or its time."""
        time = self.tree[path := self._old("file", writable=True)].time
        if not isinstance(time, int):
            raise Unspecified
        self._write(path)
        self._date(path, time)

    def protect(self):
        self._chmod(self._old("file"), 0o444)

    def make_folder(self, path=None):
        super().make_folder(path := path or self._new())
        self._chmod(path, self._rng.choice((0o700, 0o755, 0o755, 0o775)))

    def link(self, path, target):
        self._do(f"os.symlink({str(target)!r}, {{}})", path)
        self.tree[path] = Item("link", str(target))

    def pipe(self, path):
        self._do("os.mkfifo({})", path)
        self.tree[path] = Item("special")

    def _write(self, path):
        old = self.tree.get(path)
        super()._write(path)
        self._chmod(path, old.mode if old else self._rng.choice((0o600, 0o600, 0o640, 0o644, 0o644, 0o664)))
        self._date(path, self._rng.randrange(40 * _YEAR_NS, 50 * _YEAR_NS, 1000))

    def _date(self, path, time):
        self._do(f"os.utime({{}}, ns=({time}, {time}))", path)
        self.tree[path] = replace(self.tree[path], time=time)

    def _spelled(self, path):
        first, *rest = path.split("/")
        return os.path.join(self._root, ODD.get(first, first), *rest)


class CellEdits(Edits):
    """Edits that a cell makes. `left_out` are the names that do not reach the folder, which a note must mention."""

    MIX = {
        **dict.fromkeys(("create", "overwrite", "delete", "rename", "chmod", "merge"), 2),
        **dict.fromkeys(("make_folder", "rename_over", "swap", "file_to_folder", "folder_to_file"), 1),
        **dict.fromkeys(("replace", "copy", "rewrite", "touch", "script", "private", "odd_name"), 1),
        **dict.fromkeys(("link", "pipe", "temporary", "create_database", "rename_database"), 1),
        "delete_database": 1,
        "change_rows": 6,
    }

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.left_out = set()

    @property
    def code(self):
        return _PRELUDE + "\n".join(self.lines)

    def rename(self):
        self._move(source := self._old("file", "folder"), target := self._new())
        self._keep_private(source, target)

    def merge(self):
        for _ in range(2):
            self.delete(self._old("file"))
        self.create()

    def replace(self):
        """Save as careful programs do: write a new file, and rename it over the old one."""
        old = self.tree[path := self._old("file")]
        if not is_private(old) and not old.usual:
            raise Unspecified
        self._write(spare := self._new())
        self._move(spare, path)
        self.tree[path] = replace(self.tree[path], mode=old.mode, usual=old.usual, made=old.made)

    def copy(self):
        item = self.tree[source := self._old("file")]
        if not is_private(item) and not item.usual:
            raise Unspecified
        self._check_no_twin([source])
        self._do("shutil.copyfile({}, {})", source, target := self._new())
        self.tree[target] = replace(item, time=f"copy {next(self._numbers)}")
        self._keep_private(source, target)

    def rewrite(self):
        path = self._old("file", writable=True)
        self._do(f"pathlib.Path({{}}).write_bytes({self.tree[path].content!r})", path)
        self.tree[path] = replace(self.tree[path], time=None)

    def touch(self):
        self._do("os.utime({})", path := self._old("file"))
        self.tree[path] = replace(self.tree[path], time=None)

    def script(self):
        self._write(self._new(("run.sh", ".env")))

    def private(self):
        self._write(path := self._new())
        self._chmod(path, 0o600)

    def odd_name(self):
        number = next(self._numbers)
        name = os.fsdecode(self._rng.choice((f"结果{number}.txt".encode("gbk"), b"%d\xff.txt" % number)))
        self._write(name)
        self.tree[readable(name)] = self.tree.pop(name)
        self._used.add(readable(name))

    def link(self):
        self._leave_out("link", "os.symlink('/etc/passwd', {})")

    def pipe(self):
        self._leave_out("pipe", "os.mkfifo({})")

    def temporary(self):
        self._leave_out("chart", "pathlib.Path('/tmp', {}).write_text('lost')")

    def create_database(self):
        path = self._new([f"made{ending}" for ending in ENDINGS])
        self.tree[path] = replace(self._blank, kind="database", content=())
        self.made.add(path)
        self.change_rows(path)

    def change_rows(self, path=None):
        path, number = path or self._old("database", writable=True), next(self._numbers)
        rows, statements = self.tree[path].content, [CREATE, f"INSERT INTO t VALUES ({number})"]
        if self._rng.random() < 0.4:
            rows, statements = (), [*statements, f"DELETE FROM t WHERE n < {number}"]
        self._do("if {0} in connections: connections.pop({0}).close()\nconnections[{0}] = connect({0})", path)
        for statement in statements:
            self._do(f"connections[{{}}].execute({statement!r})", path)
        if self._rng.random() < 0.25:
            self._do("connections.pop({}).close()", path)
        self.tree[path] = replace(self.tree[path], content=(*rows, number), time=None)

    def rename_database(self):
        source = self._old("database")
        self._move(source, target := self._new([f"moved{posixpath.splitext(source)[1]}"]))
        self._keep_private(source, target)

    def delete_database(self):
        """Delete a database, which may still be open, without deleting its log."""
        self.delete(self._old("database"))

    def _move(self, source, target):
        if any(self.tree[path].kind == "database" for path in (source, *within(self.tree, source))):
            self.lines.append("while connections: connections.popitem()[1].close()")
        super()._move(source, target)

    def _keep_private(self, source, target):
        """A file that is moved out of a private folder loses the permissions that the folder made ineffective."""
        item, let_in = self.tree[target], shut_out(self.tree, source) & ~shut_out(self.tree, target)
        if let_in and (item.kind == "folder" or item.usual):
            raise Unspecified
        self.tree[target] = replace(item, mode=item.mode & ~let_in)

    def _leave_out(self, word, line):
        self._do(line, name := f"{word}-{next(self._numbers)}")
        self.left_out.add(name)
