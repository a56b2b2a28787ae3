import importlib
import sys

import pytest

from codeact import CodeActError

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("extra", ["mcp", "smolagents", "deepagents"])
def test_a_missing_extra_gives_the_install_command(extra, monkeypatch):
    for name in list(sys.modules):
        if name.startswith((f"{extra}.", f"codeact.integrations.{extra}")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(CodeActError, match=rf"pip install 'codeact\[{extra}\]'"):
        importlib.import_module(f"codeact.integrations.{extra}")
