"""Batch jobs, which run on threads or on Dask."""
