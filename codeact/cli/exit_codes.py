"""The exit statuses."""

DONE, FAILED, USAGE, WAITING, STOPPED, INTERRUPTED = 0, 1, 2, 3, 4, 130
