"""Fetching packages, from an index in a folder that the user's pip settings name."""

import os
import tarfile
import zipfile

import pytest

from codeact.errors import ImageError, UsageError
from codeact.runtime.backends.docker.building import architecture
from codeact.runtime.backends.docker.wheels import check_packages, install_wheels


@pytest.fixture
def index(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    folder = tmp_path / "index"
    (tmp_path / "pip").mkdir()
    (tmp_path / "pip/pip.conf").write_text(f"[global]\nindex-url = {folder.as_uri()}\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("UV_OFFLINE", "1")
    return folder


def publish(index, name, filename):
    (index / name).mkdir(parents=True, exist_ok=True)
    with (index / name / "index.html").open("a") as page:
        page.write(f'<a href="{filename}">{filename}</a>')
    return index / name / filename


def add_wheel(index, name, version, needs=(), tag="py3-none-any", files=None):
    info = f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files = {
        f"{name}.py": tag,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(files or {}),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(publish(index, name, f"{name}-{version}-{tag}.whl"), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def test_names_and_versions_are_accepted():
    given = ["Jieba", "zope.interface", "polars == 1.9.*", "a_b>=1,<2", "jieba"]
    assert check_packages(given) == ["a_b>=1,<2", "jieba", "polars==1.9.*", "zope.interface"]


@pytest.mark.parametrize(
    "package",
    [
        *[
            "",
            ".",
            "-e",
            "--no-binary=x",
            "./a",
            "a/b",
            "a.whl",
            "a.tar.gz",
            "a @ file:///a",
            "git+file:///a",
        ],
        *["a b", "a\n", "a\n-r b", "a; os_name=='x'", "a==", "a==1 --pre", "${A}", "包", "ſix", 3],
    ],
)
def test_anything_else_is_refused(package, tmp_path):
    with pytest.raises(UsageError, match="not a package's name"):
        install_wheels([package], tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_wheels_suit_the_image_and_leave_out_what_it_has(index, tmp_path):
    tags = {"amd64": "cp311-cp311-manylinux_2_28_x86_64", "arm64": "cp311-cp311-manylinux_2_28_aarch64"}
    for tag in [*tags.values(), "cp311-cp311-macosx_11_0_arm64"]:
        add_wheel(index, "native", "1.0", tag=tag)
    add_wheel(index, "native", "2.0", tag="cp312-cp312-manylinux_2_28_x86_64")
    add_wheel(index, "top", "1.0", needs=["native", "xlrd"])
    add_wheel(index, "top", "2.0", needs=["xlrd>=99"])
    add_wheel(index, "xlrd", "2.0.2")
    add_wheel(index, "xlrd", "99.0")
    assert install_wheels(["top"], tmp_path / "site") == ["native==1.0", "top==1.0"]
    assert (tmp_path / "site/native.py").read_text() == tags[architecture()]
    assert not (tmp_path / "site/xlrd.py").exists()


def test_no_packages_code_runs_on_the_host(index, tmp_path):
    code = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()"
    add_wheel(index, "eager", "1.0", files={"eager.pth": code, "sitecustomize.py": code})
    add_wheel(index, "later", "1.0")
    (tmp_path / "setup.py").write_text(code)
    with tarfile.open(publish(index, "source", "source-1.0.tar.gz"), "w:gz") as archive:
        archive.add(tmp_path / "setup.py", "source-1.0/setup.py")
    assert install_wheels(["eager"], tmp_path / "site") == ["eager==1.0"]
    assert install_wheels(["later"], tmp_path / "site") == ["later==1.0"]
    with pytest.raises(ImageError, match="no usable wheels"):
        install_wheels(["source"], tmp_path / "site")
    assert not (tmp_path / "ran").exists()


def test_uvs_own_index_comes_before_pips(index, tmp_path, monkeypatch):
    add_wheel(index, "thing", "2.0")
    add_wheel(tmp_path / "other", "thing", "1.0")
    monkeypatch.setenv("UV_INDEX_URL", (tmp_path / "other").as_uri())
    assert install_wheels(["thing"], tmp_path / "site") == ["thing==1.0"]
