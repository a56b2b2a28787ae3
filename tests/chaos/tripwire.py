"""Pauses the host at a chosen point in a call, so that a fault happens there however busy the machine is."""

import functools
import os
import resource
import signal
import threading

from codeact.runtime.channel import Channel
from codeact.store.database import Database

_USUAL_SIZE = resource.getrlimit(resource.RLIMIT_FSIZE)


class Tripwire:
    """Pauses the host once it has passed a seam a given number of times. A trip is that seam and that number.

    A seam is a kind of operation: a write to the store, a message to a container, a file operation or a tool call.
    """

    def __init__(self, reports, releases):
        self._reports, self._releases, self._lock = reports, releases, threading.RLock()
        self._seam, self._left, self._refused = None, 0, False
        signal.signal(signal.SIGXFSZ, self._note_refusal)
        self._watch("store", Database, "change")
        self._watch("channel", Channel, "send")
        for name in ("fsync", "rename", "link"):
            self._watch("file", os, name)

    def tell(self, kind, value):
        with self._lock:
            self._reports.send((kind, value))

    def arm(self, trip):
        self._seam, self._left = trip or (None, 0)

    def disarm(self):
        with self._lock:
            resource.setrlimit(resource.RLIMIT_FSIZE, _USUAL_SIZE)
            self.tell("disarmed", (self._left, self._refused))
            self._seam, self._refused = None, False

    def touch(self, seam):
        with self._lock:
            if seam != self._seam:
                return
            self._left -= 1
            if not self._left:
                self._seam = None
                self.tell("tripped", seam)
                if (size := self._releases.recv()) is not None:
                    resource.setrlimit(resource.RLIMIT_FSIZE, (size, _USUAL_SIZE[1]))

    def _note_refusal(self, *_):
        self._refused = True

    def _watch(self, seam, owner, name):
        original = getattr(owner, name)

        @functools.wraps(original)
        def watched(*arguments, **keywords):
            result = original(*arguments, **keywords)
            self.touch(seam)
            return result

        setattr(owner, name, watched)
