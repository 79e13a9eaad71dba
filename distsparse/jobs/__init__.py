"""Everything that runs on Dask: planning, blocks, shards, partitions, resuming, monitoring."""
