"""A session on a folder, and saving a result: the user's files change only with consent."""

import os

import pytest

from codeact import FileError, Policy, StoreError
from codeact.store.log import Log
from tests.scripting import DELETE, SALES, heard, script, scripted, value


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    policy = Policy(allow=["overwrite", "delete", "process"], rehearse=False)
    agent, model = scripted(home=tmp_path_factory.mktemp("folders"), policy=policy)
    with agent.session(folder=tmp_path_factory.mktemp("folder")) as session:
        yield session, model


@pytest.fixture
def session(shared):
    yield shared[0]
    shared[0].cancel()


@pytest.fixture
def root(session):
    return session.folder


def meanwhile(session, action):
    """Do `action` on the host once a cell has begun."""
    return session.listening(lambda event: event.type == "code" and action())


def test_the_folder_is_there_from_the_start_without_its_clutter(folder, tmp_path):
    (folder / ".git").mkdir()
    for name in (".git/config", ".DS_Store", "~$book.xlsx", "../secret.txt"):
        (folder / name).write_text("x")
    (folder / "link.txt").symlink_to(tmp_path / "secret.txt")
    with scripted()[0].session(folder=folder) as own:
        assert dict(own.files) == {"sales.csv": SALES} and own.inputs == ["sales.csv"]


def test_changes_are_written_back_and_undone(session, root):
    (root / "sales.csv").write_bytes(SALES)
    (root / "sales.csv").chmod(0o640)
    value(
        session,
        "import os\nos.mkdir('新')\nopen('新/表.txt', 'w').write('a')\nopen('sales.csv', 'w').write('b')",
    )
    assert ((root / "新/表.txt").read_text(), (root / "sales.csv").read_text()) == ("a", "b")
    assert (root / "sales.csv").stat().st_mode & 0o777 == 0o640
    value(session, DELETE)
    assert not (root / "sales.csv").exists()
    session.undo()
    session.undo()
    assert (root / "sales.csv").read_bytes() == SALES and not (root / "新").exists()


def test_what_changed_on_the_host_is_taken_in_and_told(shared, root):
    session, model = shared
    (root / "old.txt").write_text("old")
    (root / "gone.txt").write_text("gone")
    value(session, "kept = 1")
    (root / "old.txt").write_text("new")
    (root / "gone.txt").unlink()
    script(model, "Hello.", "Hello.")
    session.run("Greet me")
    assert "old.txt (modified)" in heard(model) and "gone.txt (deleted)" in heard(model)
    assert (
        value(session, "import os\nopen('old.txt').read(), os.path.exists('gone.txt'), kept")
        == "('new', False, 1)"
    )
    session.undo()
    session.undo()
    assert (root / "old.txt").read_text() == "new" and not (root / "gone.txt").exists()


@pytest.mark.parametrize("name", ["edited", "appeared", "locked"])
def test_a_file_that_the_user_is_working_on_is_never_overwritten(session, root, name):
    file = root / f"{name}.xlsx"
    if name != "appeared":
        file.write_text("theirs" if name == "locked" else "before")
    theirs = root / f"~${file.name}" if name == "locked" else file
    with meanwhile(session, lambda: theirs.write_text("theirs")):
        result = session.execute(f"open({file.name!r}, 'w').write('ours')")
    assert (file.read_text(), (root / f"{name} (codeact).xlsx").read_text()) == ("theirs", "ours")
    assert f"{name} (codeact).xlsx" in " ".join(result.notes)


def test_a_file_that_changed_meanwhile_is_not_deleted(session, root):
    (root / "sales.csv").write_bytes(SALES)
    with meanwhile(session, lambda: (root / "sales.csv").write_text("theirs")):
        assert "not deleted" in " ".join(session.execute(DELETE).notes)
    assert (root / "sales.csv").read_text() == "theirs"


@pytest.mark.parametrize("code", [DELETE, "open('sales.csv', 'w').write('ours')"])
def test_undoing_a_change_that_left_a_file_alone_writes_nothing(session, root, code):
    (root / "sales.csv").write_bytes(SALES)
    with meanwhile(session, lambda: (root / "sales.csv").write_text("theirs")):
        session.execute(code)
    names = sorted(root.iterdir())
    session.undo()
    assert sorted(root.iterdir()) == names
    assert value(session, "open('sales.csv').read()") == "'theirs'"


@pytest.mark.parametrize("failure", [StoreError("The disk is full."), KeyboardInterrupt()], ids=repr)
def test_failing_to_take_in_the_users_work_does_not_destroy_it(session, root, monkeypatch, failure):
    def fail(*_):
        raise failure

    edited, new = root / "draft.txt", root / f"{type(failure).__name__}.txt"
    edited.write_text("first")
    value(session, "1")
    edited.write_text("second")
    new.write_text("new")
    with monkeypatch.context() as patch, pytest.raises(type(failure)):
        patch.setattr(Log, "move_head", fail)
        session.execute("1")
    assert value(session, "open('draft.txt').read()") == "'second'"
    assert (edited.read_text(), new.read_text()) == ("second", "new")


@pytest.mark.parametrize(
    ("path", "text", "mode"),
    [
        (".env", "", 0o644),
        (".git/hooks/x", "", 0o644),
        ("a.SH", "", 0o644),
        ("a", "#!", 0o644),
        ("b", "", 0o755),
    ],
)
def test_scripts_executables_and_hidden_paths_need_approval(session, root, path, text, mode):
    code = f"from pathlib import Path\np = Path({path!r})\np.parent.mkdir(parents=True, exist_ok=True)\n"
    request = session.execute(code + f"p.write_text({text!r})\np.chmod({mode})").pending
    assert [effect.path for effect in request.effects if effect.guarded] == [path]
    assert not (root / path).exists()
    session.approve(request.id)
    assert (root / path).read_text() == text


def test_links_are_neither_written_nor_followed(session, root, tmp_path):
    (tmp_path / "target.txt").write_text("theirs")
    (root / "way").symlink_to(tmp_path)
    (root / "pointer.txt").symlink_to(tmp_path / "target.txt")
    code = "import os\nos.symlink('x', 'made')\nos.mkdir('way')\n"
    result = session.execute(code + "for n in ('way/in.txt', 'pointer.txt'): open(n, 'w').write('ours')")
    assert "way/in.txt" in result.undelivered and "a link" in " ".join(result.notes)
    assert os.listdir(tmp_path) == ["target.txt"] and (tmp_path / "target.txt").read_text() == "theirs"
    assert not os.path.lexists(root / "made")
    session.undo()


def test_a_new_link_is_named_however_many_were_named_before(session, root):
    for number in range(10):
        (root / f"earlier-{number}").symlink_to("nowhere")
    assert "earlier-9 (a link)" in " ".join(session.execute("1").notes)
    (root / "later").symlink_to("nowhere")
    assert session.execute("1").notes == ["These were left out of the session: later (a link)."]


def test_what_a_killed_process_half_wrote_is_cleared_away(session, root):
    partial = root / ".codeact-partial-0123"
    partial.write_text("half")
    os.utime(partial, (0, 0))
    value(session, "1")
    assert not partial.exists()


def test_a_fork_and_an_added_file_never_write_to_the_folder(session, root, tmp_path):
    (tmp_path / "extra.txt").write_text("extra")
    session.add(tmp_path / "extra.txt")
    assert value(session, "open('extra.txt').read()") == "'extra'"
    with session.fork() as fork:
        value(fork, "open('forked.txt', 'w').write('x')")
    assert not {"extra.txt", "forked.txt"} & set(os.listdir(root))


def test_a_folder_that_is_gone_is_an_error(folder):
    with scripted()[0].session(folder=folder) as own:
        folder.rename(folder.with_name("moved"))
        with pytest.raises(FileError, match="gone"):
            own.execute("1")
        assert own.read("sales.csv") == SALES


def test_saving_a_result_obeys_the_same_rules(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    out.mkdir()
    elsewhere.mkdir()
    (out / "a.txt").write_text("theirs")
    (out / "way").symlink_to(elsewhere)
    code = "import os\nos.mkdir('way')\nfor n in ('a.txt', 'run.py', '.env', 'way/b'): open(n, 'w').write('ours')\n"
    with scripted()[0].session() as own:
        result = own.execute(code + "display({'image/png': 'cGxvdA=='}, raw=True)")
    saved = result.save(out)
    assert {path.name: path.read_text() for path in saved} == {
        "a (codeact).txt": "ours",
        "plot-1.png": "plot",
    }
    assert set(saved.withheld) == {"run.py", ".env", "way/b"}
    assert (out / "a.txt").read_text() == "theirs" and os.listdir(elsewhere) == []
    assert out / "run.py" in result.save(out, scripts=True)
    with pytest.raises(FileError, match="Cannot make"):
        result.save(out / "a.txt")
