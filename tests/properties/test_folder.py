"""Whatever cells, the user and faults do to a session on a folder, the folder holds what a plain model says.

A seed fixes the whole story, which is printed when it fails. `make fuzz` tells many more.
"""

import os

import pytest

from tests.folders.user import User

_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
_SEEDS, _STEPS = (range(100), 70) if _LONG else (range(2), 35)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", _SEEDS)
def test_the_folder_holds_what_the_model_says(tmp_path, seed):
    with User(tmp_path, seed) as user:
        try:
            user.begin()
            for _ in range(_STEPS):
                user.step()
        finally:
            print(*user.story, dict(user.happened), sep="\n")
