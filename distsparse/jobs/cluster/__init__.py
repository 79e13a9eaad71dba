"""The job that completes a labelling, in partitions."""
