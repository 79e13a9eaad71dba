"""Samples in blocks of rows, their labels and copies, and their partition."""
