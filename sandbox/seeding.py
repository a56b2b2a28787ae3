"""Seeds Python's and numpy's random generators from one number."""

import importlib
import random


def seed_all(seed: int) -> None:
    streams = random.Random(seed)
    random.seed(streams.getrandbits(128))
    importlib.import_module("numpy.random").seed([streams.getrandbits(32) for _ in range(4)])
    # A generator that is created without a seed, as by `default_rng()`, gets its seed from this function.
    vars(importlib.import_module("numpy.random.bit_generator"))["randbits"] = streams.getrandbits
