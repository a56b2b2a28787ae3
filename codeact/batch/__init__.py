"""Runs many jobs, on this machine or on a Dask cluster."""
