"""From models' scores to probabilities that can be trusted, for both jobs."""
