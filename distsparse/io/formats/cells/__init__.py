"""The formats of single-cell counts, in which cells are the samples and genes the features."""
