"""`Sandbox`, `Pool`, and the channel to a container."""

from codeact.errors import refuse_windows

refuse_windows()
