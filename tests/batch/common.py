import time

from codeact import Limits
from codeact.runtime.backends.docker.engine import client

# With this little memory the data libraries are not preloaded, which saves a second for each container.
SMALL = Limits(memory="256m", disk="16m")


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def containers_of(pid):
    return client().api.containers(all=True, filters={"label": f"codeact.owner={pid}"})


def statuses(results):
    return [result.status for result in results]


def values(results):
    return [result.value for result in results]
