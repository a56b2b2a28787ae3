"""Docker: the image, the lock-down, the channel to the guest, `Sandbox` and `Pool`."""
