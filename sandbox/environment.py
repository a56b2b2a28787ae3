"""Sets up what all of a container's processes share: the order of sets, and the time zone."""

import importlib.util
import json
import os
import sys
import time

_SET_ASIDE = "CODEACT_PYTHON_VARIABLES"


def fix_hash_seed(module: str) -> None:
    """Start `module` again with a fixed hash seed, so that a set of text has the same order in every run.

    The container's command is `python -I`, which ignores PYTHONHASHSEED. The new process stays as isolated:
    an image's own PYTHON variables are hidden while it starts, and then put back for child processes.
    """
    if sys.flags.ignore_environment:
        own = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("PYTHON")}
        os.environ.update({"PYTHONHASHSEED": "0", _SET_ASIDE: json.dumps(own)})
        os.execv(sys.executable, [sys.executable, "-s", "-P", "-m", module])
    os.environ.update(json.loads(os.environ.pop(_SET_ASIDE, "{}")))


def set_time_zone(zone: str) -> None:
    """Make `zone` the local time of this process and of those that it starts."""
    os.environ["TZ"] = zone
    # An image's system may have no zones, or lack a new one. Python's tzdata package is in every image.
    if not os.path.exists(f"/usr/share/zoneinfo/{zone}") and (package := importlib.util.find_spec("tzdata")):
        os.environ["TZDIR"] = os.path.join(os.path.dirname(str(package.origin)), "zoneinfo")
    time.tzset()
