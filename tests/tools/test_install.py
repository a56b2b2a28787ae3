"""Installing into a session, from an index on loopback whose wheels the test builds."""

import io
import os
import zipfile

import pytest

from codeact import Agent, Policy, UsageError
from codeact.tools import install

# The image's own JSON accelerator serves as a compiled module that suits it.
_COMPILED = (
    "import _json, pathlib, platform; p = pathlib.Path(_json.__file__)\n"
    "print(p.name, platform.machine(), p.read_bytes().hex())"
)


@pytest.fixture
def publish(site, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    settings = {"UV_DEFAULT_INDEX": site.url, "UV_NO_CACHE": "1", "UV_NO_CONFIG": "1"}
    for name, value in {**settings, "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, value)
    links = {}

    def publish(name, version, files, needs=(), tag="py3-none-any"):
        info, wheel = f"{name}-{version}.dist-info", f"{name}-{version}-{tag}.whl"
        requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
        files = {
            **files,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for path, content in files.items():
                archive.writestr(path, content)
            archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"]))
        links[name] = (
            links.get(name, "") + f'<a href="{site.serve(f"/{wheel}", data.getvalue())}">{wheel}</a>'
        )
        site.serve(f"/{name.replace('_', '-')}/", links[name].encode(), content_type="text/html")

    return publish


def approved(session, code):
    result = session.execute(code)
    assert result.pending.kind == "tool"
    while result.pending:
        result = session.approve(result.pending.id)
    return result


def test_packages_are_part_of_the_session_but_not_of_the_users_files(publish, site, shared_box, tmp_path):
    module, machine, binary = shared_box.run(_COMPILED).stdout.split()
    native = {"native/__init__.py": "class Thing: size = 7", f"native/{module}": bytes.fromhex(binary)}
    publish("native", "1.0", native, ["base_lib"], f"cp311-cp311-manylinux_2_28_{machine}")
    publish("base_lib", "1.0", {"base_lib.py": "version = 1"})
    publish("base_lib", "2.0", {"base_lib.py": "version = 2"})
    for name, need in [("second", "base_lib"), ("third", "base_lib"), ("picky", "base_lib>=2")]:
        publish(name, "1.0", {f"{name}.py": ""}, [need])
    policy = Policy(allow=["install", "tool"], rehearse=False)
    with Agent(tools=[install], critic=False, policy=policy).session(folder=tmp_path) as session:
        session.reject(session.execute("install('native')").pending.id)
        assert not site.requests
        first = approved(
            session,
            "print(install(['native', 'base-lib==1.0']), install('second'))\n"
            "import native; thing = native.Thing()",
        )
        assert first.answer == "Installed base-lib==1.0, native==1.0. Installed second==1.0."
        assert not (first.cells[0].changes or first.files or session.files or list(tmp_path.iterdir()))
        assert "keep their versions: base_lib==1.0" in approved(session, "install('picky')").answer
        assert approved(session, "print(install('third')); import third").answer == "Installed third==1.0."
        session.undo()
        assert "No module named 'third'" in session.execute("import third").answer
    with Agent(critic=False).open(session.id) as session:
        code = "from native import _json; import base_lib, second\n"
        code += "print(thing.size, base_lib.version, _json.encode_basestring('a'))"
        assert (session.missing, session.execute(code).answer) == ([], '7 1 "a"')


def test_only_names_and_versions_are_taken(publish, site):
    with pytest.raises(UsageError, match="not a package's name"):
        install([f"{site.url}/a-1.0-py3-none-any.whl"])
    assert not site.requests
