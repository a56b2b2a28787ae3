"""`Sandbox`, `Pool`, `Limits`, and the channel to a container."""

from codeact.platforms import refuse_windows

refuse_windows()
