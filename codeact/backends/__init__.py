"""Where a container runs: on a Docker daemon, or on the workers of a Dask cluster."""

from codeact.platforms import refuse_windows

refuse_windows()
