"""Docker: the image, the lock-down, the channel to the guest, `Sandbox` and `Pool`."""

from codeact.platforms import refuse_windows

refuse_windows()
