"""Starts the supervisor as the container's first process."""

import gc
import sys

from sandbox.environment import fix_hash_seed

fix_hash_seed("sandbox")
# Importing makes many objects and no garbage; collecting meanwhile only slows the start.
gc.disable()
# No debugger can attach here, and importing one takes a third of a kernel's start-up time.
sys.modules["debugpy"] = None  # type: ignore[assignment]

from sandbox.supervisor import main  # noqa: E402

gc.freeze()
gc.enable()
main()
