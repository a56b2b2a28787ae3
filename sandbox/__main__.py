"""Starts the supervisor as the container's first process."""

import gc
import sys

# Importing makes many objects and no garbage; collecting meanwhile only slows the start.
gc.disable()
# Nothing can attach a debugger here, and importing one is a third of a kernel's start.
sys.modules["debugpy"] = None  # type: ignore[assignment]

from sandbox.supervisor import main  # noqa: E402

gc.freeze()
gc.enable()
main()
