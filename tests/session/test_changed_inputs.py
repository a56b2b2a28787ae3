"""A file that has changed never gives its old answer, and hidden files are not described to the model."""

import os

import pytest

from codeact import FileError, Limits
from tests.scripting import heard, last_heard, py, script, scripted, value

TOTAL = "print(df.n.sum())"


def replace(path, text):
    """Replace the file, as editors and exporters do when they save."""
    (new := path.with_name("new.tmp")).write_text(text)
    new.replace(path)


def rewrite(path, text):
    """With the same size and modification time."""
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def ask(session, model, code):
    script(model, py(code), "Done.")
    return session.run("Go on")


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a.csv").write_text("n\n101\n10\n")
    return folder


def test_a_mounted_file_is_followed_through_forks_undo_and_reopening(data):
    (agent, model), path = scripted(), data / "a.csv"
    with agent.session(mounts={"a.csv": path}) as session:
        assert ask(session, model, "print(df.n.sum(), df_original.n.sum())").cells[0].stdout == "111 111\n"
        session.fork().close()
        replace(path, "n\n202\n20\n")
        with session.fork() as fork:
            assert fork.execute(TOTAL).answer == "222"
        result = ask(session, model, "print(df.n.sum(), df_original.n.sum())")
        assert result.cells[0].stdout == "222 222\n"
        for note in ("Mounted files have changed: /data/a.csv (modified).", "df was loaded again"):
            assert note in " ".join(result.notes) and note in heard(model, 0)
        session.undo(), session.undo()
        assert session.execute(TOTAL).answer == "222"
        assert session.execute(TOTAL).notes == []
    rewrite(path, "n\n303\n30\n")
    with agent.open(session.id) as session:
        assert session.execute(TOTAL).answer == "333"
        path.unlink()
        with pytest.raises(FileError, match="is gone"):
            session.execute(TOTAL)


def test_a_change_while_a_task_waits_is_named(data):
    agent, model = scripted()
    with agent.session(mounts={"d": data}) as session:
        request = ask(session, model, f"import os\nos.system('true')\n{TOTAL}").pending
        rewrite(data / "a.csv", "n\n202\n20\n")
        late = "/data/d changed while this task waited"
        assert late in " ".join(session.approve(request.id).notes) and late in heard(model)
        assert session.execute(TOTAL).answer == "222"


def test_files_come_and_go_in_a_mounted_folder(data):
    agent, model = scripted()
    (data / "b.csv").write_text("k\n1\n2\n")
    with agent.session(mounts={"d": data}) as session:
        ask(session, model, "df2['twice'] = df2.k * 2")
        value(session, "numbers = (n for n in range(3))")
        (data / "c.csv").write_text("m\n7\n8\n")
        assert ask(session, model, "print(df3.m.sum(), next(numbers))").cells[0].stdout == "15 0\n"
        (data / "a.csv").unlink()
        result = ask(session, model, "print('df1' in globals(), df2.twice.sum())")
        assert result.cells[0].stdout == "False 6\n"
        assert "df1 was deleted" in last_heard(model, 0) and "made again: numbers" in " ".join(result.notes)


def test_a_folder_with_too_many_files_to_list_is_followed_as_a_whole(data, monkeypatch):
    monkeypatch.setattr("codeact.runtime.backends.mounts.MAX_LISTED", 0)
    agent, model = scripted()
    with agent.session(mounts={"d": data}) as session:
        assert ask(session, model, TOTAL).cells[0].stdout == "111\n"
        rewrite(data / "a.csv", "n\n202\n20\n")
        assert ask(session, model, TOTAL).cells[0].stdout == "222\n"


def test_an_input_that_outgrows_the_workspace_and_changes_again(data):
    (agent, model), path = scripted(limits=Limits(memory="600m", disk="16m")), data / "a.csv"
    rows = f"{'a' * 1000},2\n" * 110_000
    with agent.session([path]) as session:
        ask(session, model, TOTAL)
        path.write_text(f"text,n\n{rows}")
        assert session.add(path) == ["/data/a.csv"] and "a.csv" not in session.files
        result = ask(session, model, "print('df' in globals(), rel.sum('n').fetchall()[0][0])")
        assert result.cells[0].stdout == "False 220000\n"
        replace(path, f"text,m\n{rows}b,5\n")
        assert ask(session, model, "print(rel.sum('m').fetchall()[0][0])").cells[0].stdout == "220005\n"
        assert "from before" not in heard(model)


def test_an_old_table_never_stays_in_silence(data):
    (agent, model), path = scripted(), data / "a.csv"
    with agent.session([path]) as session:
        ask(session, model, TOTAL)
        path.write_text("n\n202\n20\n")
        session.add(path)
        assert session.execute(TOTAL).answer == "222"
        path.write_text("")
        session.add(path)
        result = ask(session, model, "print('df' in globals())")
        assert result.cells[0].stdout == "False\n" and "df was deleted" in " ".join(result.notes)


def test_a_table_stays_if_a_cell_changed_its_file_or_it_was_worked_on(data):
    agent, model = scripted()
    with agent.session(folder=data) as session:
        ask(session, model, TOTAL)
        session.approve(session.execute("df.head(1).to_csv('a.csv', index=False)").pending.id)
        assert session.execute("df['n'] *= 2\n" + TOTAL).answer == "222"
        (data / "a.csv").write_text("n\n4\n5\n")
        result = session.execute("print(df.n.sum(), df2.n.sum())")
        assert result.answer == "222 9" and "df is from before 'a.csv' changed." in result.notes


@pytest.mark.parametrize("way", ["folder", "files", "mounts"])
def test_hidden_files_are_described_only_if_given_by_name(data, tmp_path, way):
    (data / ".env").write_text("HOSTS=a,SECRET1\nKEYS=b,SECRET2\nMORE=c,SECRET3\n")
    (data / ".config").mkdir()
    (data / ".config" / "keys.csv").write_text("user,key\nana,SECRET4\nbo,SECRET5\n")
    (named := tmp_path / ".mine.csv").write_text("town,k\nOslo,1\nRome,2\n")
    agent, model = scripted()
    with agent.session(**{way: {"d": data} if way == "mounts" else data}) as session:
        session.add(named)
        with session.fork() as fork:
            ask(fork, model, "print(1)")
    assert "SECRET" not in heard(model) and "Oslo" in heard(model) and "101" in heard(model)


def test_a_mounted_link_is_followed_when_it_is_pointed_elsewhere(data):
    (agent, model), link = scripted(), data / "latest.csv"
    link.symlink_to("a.csv")
    with agent.session(mounts={"latest.csv": link}) as session:
        assert ask(session, model, TOTAL).cells[0].stdout == "111\n"
        (data / "b.csv").write_text("n\n900\n9\n")
        link.unlink(), link.symlink_to("b.csv")
        assert ask(session, model, TOTAL).cells[0].stdout == "909\n"
