"""What compiled loops stand on: their decorator, vectors, threads and memory."""
