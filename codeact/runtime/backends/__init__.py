"""Where a container runs: on a Docker daemon, or on the workers of a Dask cluster."""
