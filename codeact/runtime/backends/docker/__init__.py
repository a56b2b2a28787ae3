"""Docker: finding the daemon, building the image, and starting locked-down containers."""
