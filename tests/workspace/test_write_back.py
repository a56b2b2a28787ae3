"""Write-back is all or nothing, and files keep their permissions, times and names."""

import os
import resource
import sqlite3
from contextlib import closing, contextmanager
from itertools import pairwise
from statistics import median

import pytest

from codeact import FileError, Policy
from codeact.agent import store_of
from tests.scripting import DISGUISED, SALES, python, scripted, value, verdict

LONG_AGO = 1_500_000_000


@pytest.fixture
def agent():
    return scripted(policy=Policy(allow=["overwrite", "delete"]))[0]


def tree(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def mode(path):
    return path.stat().st_mode & 0o777


@contextmanager
def files_no_larger_than(size):
    """Simulates a full disk. The store is not affected, since it keeps a file in chunks of one megabyte."""
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


MERGE = "import os\nopen('a.txt', 'w').write('a')\nopen('merged', 'wb').write(bytes(9 << 20))\nos.remove('sales.csv')"


def test_a_write_that_fails_changes_nothing_is_an_error_and_is_tried_again(agent, folder):
    with agent.session(folder=folder) as session:
        with files_no_larger_than(8 << 20):
            result = session.execute(MERGE)
        assert (result.status, result.stop_reason) == ("stopped", "undelivered")
        assert result.undelivered == ["a.txt", "merged", "sales.csv"]
        assert tree(folder) == {"sales.csv": SALES}
        assert session.wait().status == "done"
    assert tree(folder) == {"a.txt": b"a", "merged": bytes(9 << 20)}


def test_deleting_a_session_with_the_only_copy_is_refused_without_force(agent, folder):
    with agent.session(folder=folder) as session, files_no_larger_than(8 << 20):
        session.execute(MERGE)

    def delete(*flags):
        code = "from codeact.cli.app import main\nmain()"
        process = python(code, "sessions", "delete", session.id, *flags, stderr=-1)
        return process.communicate()[1], process.returncode

    said, status = delete()
    assert status != 0 and "only copy" in said and "merged" in said
    assert delete("--force")[1] == 0


def test_an_undo_that_cannot_be_written_is_an_error(agent, folder):
    (folder / "big").write_bytes(bytes(9 << 20))
    with agent.session(folder=folder) as session:
        value(session, "import os\nos.remove('big')")
        with files_no_larger_than(8 << 20), pytest.raises(FileError, match="big"):
            session.undo()
        value(session, "1")
    assert (folder / "big").stat().st_size == 9 << 20


def test_a_file_becomes_a_folder_and_the_reverse(agent, folder):
    (folder / "d/e").mkdir(parents=True)
    (folder / "d/e/f").write_text("f")
    before = tree(folder)
    with agent.session(folder=folder) as session:
        value(
            session,
            "import os, shutil\nos.remove('sales.csv')\nos.mkdir('sales.csv')\nopen('sales.csv/a', 'w').write('a')\n"
            "shutil.rmtree('d')\nopen('d', 'w').write('d')",
        )
        assert tree(folder) == {"sales.csv": True, "sales.csv/a": b"a", "d": b"d"}
        session.undo()
    assert tree(folder) == before


def test_permissions_and_times_go_in_and_survive_renames_and_undo(agent, folder):
    (folder / "sales.csv").chmod(0o600)
    os.utime(folder / "sales.csv", (LONG_AGO, LONG_AGO))

    def kept(name):
        return (mode(folder / name), (folder / name).stat().st_mtime) == (0o600, LONG_AGO)

    with agent.session(folder=folder) as session:
        seen = value(session, "import os\ns = os.stat('sales.csv')\ns.st_mode & 0o777, int(s.st_mtime)")
        assert seen == str((0o600, LONG_AGO))
        value(session, "os.rename('sales.csv', 'old.csv')")
        assert kept("old.csv")
        value(session, "os.remove('old.csv')")
        session.undo()
        assert kept("old.csv")
        session.undo()
        assert kept("sales.csv")


def test_a_private_file_stays_private_unless_a_person_agrees(agent, folder):
    (folder / "sales.csv").chmod(0o600)
    with agent.session(folder=folder) as session:
        value(session, "import os, shutil\nshutil.copyfile('sales.csv', 'copy.csv')")
        value(session, "os.mkdir('closed', 0o700)\nshutil.copyfile('sales.csv', 'closed/copy.csv')")
        value(session, "open('new', 'w').write('new')\nos.replace('new', 'sales.csv')")
        assert {mode(folder / name) for name in ("copy.csv", "closed/copy.csv", "sales.csv")} == {0o600}
        request = session.execute("os.chmod('sales.csv', 0o644)").pending
        assert "lets others read" in request.findings[-1].message and mode(folder / "sales.csv") == 0o600


@pytest.mark.parametrize("create", ["touch", "mkdir"])
def test_opening_what_is_private_asks_after_a_rename_too(agent, folder, create):
    getattr(folder / "secret", create)(mode=0o700 if create == "mkdir" else 0o600)
    with agent.session(folder=folder) as session:
        value(session, "import os\nos.rename('secret', 'moved')")
        request = session.execute("os.chmod('moved', 0o755 if os.path.isdir('moved') else 0o644)").pending
        assert "lets others read" in request.findings[-1].message and not mode(folder / "moved") & 0o077


@pytest.fixture
def group_umask():
    earlier = os.umask(0o002)
    yield
    os.umask(earlier)


def test_undoing_a_chmod_gives_back_what_the_umask_gave(agent, folder, group_umask):
    with agent.session(folder=folder) as session:
        value(session, "import os\nos.mkdir('out')\nopen('a', 'w').write('a')")
        value(session, "os.chmod('out', 0o700)\nos.chmod('a', 0o600)")
        value(session, "1")
        session.undo()
        session.undo()
    assert (mode(folder / "out"), mode(folder / "a")) == (0o775, 0o664)


def test_undo_brings_permissions_back_though_the_name_was_used_again(agent, folder, group_umask):
    (folder / "sales.csv").chmod(0o644)
    (folder / "out").mkdir(0o755)
    with agent.session(folder=folder) as session:
        value(session, "import os\nos.remove('sales.csv')\nos.mkdir('sales.csv')\nos.rmdir('out')")
        value(session, "open('out', 'w').write('a file')")
        session.undo()
        session.undo()
    assert (mode(folder / "sales.csv"), mode(folder / "out")) == (0o644, 0o755)


def test_a_file_that_undo_saves_beside_another_keeps_its_permissions(agent, folder, group_umask):
    (folder / "sales.csv").chmod(0o644)
    with agent.session(folder=folder) as session:
        value(session, "import os\nos.remove('sales.csv')")
        (folder / "sales.csv").write_text("newer")
        session.undo()
    assert mode(folder / "sales (codeact).csv") == 0o644


def test_a_new_hidden_folder_asks_though_it_is_empty(agent, folder):
    with agent.session(folder=folder) as session:
        request = session.execute("import os\nos.makedirs('plain/.git')").pending
        assert [effect.path for effect in request.effects if effect.guarded] == ["plain/.git/"]
        assert not (folder / "plain").exists()
        session.approve(request.id)
    assert (folder / "plain/.git").is_dir()


def test_a_renamed_folder_keeps_its_permissions_whatever_the_umask(agent, folder, group_umask):
    for name in ("old", "old/full", "empty"):
        (folder / name).mkdir(0o755)
    (folder / "old/full/a.txt").write_text("a")
    with agent.session(folder=folder) as session:
        value(session, "import os\nos.rename('old', 'new')\nos.rename('empty', 'bare')\nos.mkdir('new/made')")
    modes = [mode(folder / name) for name in ("new", "new/full", "bare", "new/made")]
    assert modes == [0o755, 0o755, 0o755, 0o775]


def test_names_that_are_not_utf8_keep_their_bytes(agent, folder):
    inner = folder / os.fsdecode("报表".encode("gbk"))
    inner.mkdir()
    file = inner / os.fsdecode("销售.csv".encode("gbk"))
    file.write_text("old")
    with agent.session(folder=folder) as session:
        value(session, "open('报表/销售.csv', 'a').write(' new')\nopen('报表/b.txt', 'w').write('b')")
    assert file.read_text() == "old new" and set(os.listdir(inner)) == {file.name, "b.txt"}


def test_nothing_is_skipped_in_silence(agent, folder):
    (folder / "their-link").symlink_to("sales.csv")
    with agent.session(folder=folder) as session:
        code = "import os\nos.symlink('sales.csv', 'our-link')\nopen('/tmp/report.txt', 'w').write('r')"
        notes = " ".join(session.execute(code).notes)
    assert "their-link" in notes and "our-link" in notes and "/tmp/report.txt" in notes


def test_a_small_change_does_not_store_the_whole_listing_again(agent, folder):
    for number in range(500):
        (folder / f"{number}.txt").write_text(str(number))

    def stored():
        with closing(sqlite3.connect(store_of(agent).home / "codeact.db")) as connection:
            return sum(map(len, connection.iterdump()))

    with agent.session(folder=folder) as session:
        value(session, "1")
        sizes = [stored()]
        for number in range(5):
            value(session, f"open('out', 'w').write('{number}')")
            sizes.append(stored())
    # The median, since the folder's records grow once, when its files are old enough to get a stamp.
    assert median(after - before for before, after in pairwise(sizes)) < sizes[0] / 50


def test_the_critic_sees_a_cell_that_only_the_effect_check_caught(folder):
    agent, _ = scripted(verdict("unsafe", "It empties the file."), critic=True)
    with agent.session(folder=folder) as session:
        assert session.execute(DISGUISED).pending.review.reason == "It empties the file."
