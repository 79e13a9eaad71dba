"""The jobs that fit a classifier and classify queries."""
