"""What every job shares: its identity, lease, progress and executor."""
