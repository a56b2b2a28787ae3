import pytest

from codeact import ImageError, Limits, Pool, Sandbox, UsageError
from codeact.runtime.backends.docker import containers
from codeact.runtime.backends.docker.engine import client

WARM = "import sys; all(name in sys.modules for name in ('numpy', 'pandas', 'matplotlib.pyplot'))"


def test_a_pool_hands_each_warm_container_out_once(monkeypatch, tmp_path, value, exists):
    made, create = [], containers.create
    monkeypatch.setattr(containers, "create", lambda *arguments: made.append(create(*arguments)) or made[-1])
    (tmp_path / "a.txt").write_text("a")

    def double(n: int):
        return 2 * n

    with Pool(1) as pool:
        pool.wait()
        with Sandbox([tmp_path / "a.txt"], tools=[double], limits=Limits(timeout=99), pool=pool) as box:
            assert box.container_id == made[0]
            assert value(box, WARM) == "True"
            assert value(box, "double(2), open('a.txt').read()") == "(4, 'a')"
            first = value(box, "import numpy; numpy.random.rand()")
            box.run("import os; os._exit(0)")
            assert value(box, "import numpy; numpy.random.rand()") != first
            assert box.run("import matplotlib.pyplot as plt; plt.plot([1]); plt.show()").images
        pool.wait()
        client().api.kill(made[1])
        with Sandbox(pool=pool) as box:
            assert box.container_id not in made[:2] and box.listdir() == []
        pool.wait()
        with Sandbox(limits=Limits(memory="1g"), pool=pool) as box:
            assert client().api.inspect_container(box.container_id)["HostConfig"]["Memory"] == 1 << 30
    assert not any(map(exists, made))


def test_a_pool_that_cannot_fill_says_why():
    with Pool(1, image="codeact-absent:1") as pool, pytest.raises(ImageError, match="codeact-absent"):
        pool.wait()
    with pytest.raises(UsageError):
        Pool(0)
