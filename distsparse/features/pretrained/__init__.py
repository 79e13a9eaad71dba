"""Pretrained models, which the extra `encoders` runs. Only `networks` imports torch."""
