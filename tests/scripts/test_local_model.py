import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from codeact.errors import ModelError
from scripts import ollama_models, ollama_server
from scripts.local_model import local_model
from tests.mock_ollama import MockOllama

pytestmark = pytest.mark.quick

ROOT = Path(__file__).parents[2]
FAKE_OLLAMA = f"""#!{sys.executable}
import os, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.mock_ollama import MockOllama
class Server(MockOllama):
    def server_bind(self):
        self.server_address = ("127.0.0.1", int(os.environ["OLLAMA_HOST"].split(":")[1]))
        super().server_bind()
Server().serve_forever()
"""


@pytest.fixture
def server(monkeypatch, tmp_path):
    def download(repository, file, folder):
        Path(folder, file).write_text(f'{{"from": "{repository}/{file}"}}')
        return Path(folder, file)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(ollama_models, "_download", download)
    with MockOllama(models=[]) as server:
        monkeypatch.setenv("OLLAMA_HOST", f"0.0.0.0:{server.server_port}")
        yield server


def test_the_command_gets_the_running_server_and_the_pulled_model(server):
    command = ["sh", "-c", "echo $OLLAMA_HOST $CODEACT_MODEL; exit 4"]
    script = [sys.executable, ROOT / "scripts" / "local_model.py", "--model", "qwen2.5:7b", "--"]
    done = subprocess.run([*script, *command], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (4, [server.url, "qwen2.5:7b"])
    assert server.models == ["qwen2.5:7b"]


def test_a_small_model_is_imported_once_where_the_default_cannot_be_pulled(server, capsys):
    server.can_pull = False
    for _ in range(2):
        with local_model(fallback_size="360M") as (_, name):
            assert name == "smollm2:360m"
        assert "Using smollm2:360m instead" in capsys.readouterr().err
    assert server.models == ["smollm2:360m"]


def test_a_gguf_file_is_imported_once_under_its_name(server, tmp_path, capsys):
    (file := tmp_path / "My-Model.gguf").write_bytes(b"GGUF")
    for _ in range(2):
        with local_model(str(file)) as (_, name):
            assert server.models == [name] == ["my-model"]
    assert capsys.readouterr().err.count("Importing") == 1


def test_a_model_asked_for_by_name_is_not_replaced(server):
    server.can_pull = False
    with pytest.raises(ModelError, match="Cannot pull llama3"), local_model("llama3"):
        pass


def test_ollama_on_the_path_is_started_and_stopped(server, monkeypatch, tmp_path):
    server.__exit__()
    program = tmp_path / "ollama"
    program.write_text(FAKE_OLLAMA)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with local_model() as (url, _):
        assert ollama_server.answers(url)
    assert not ollama_server.answers(url)


def test_the_splitting_pattern_is_one_that_ollama_knows_by_its_hash():
    known = "1ff7f41064896984db5d1bb6ff64fa4bc29007d08c1b439e505b7392777a319e"
    assert hashlib.sha256(ollama_models.WORDS.encode()).hexdigest() == known
