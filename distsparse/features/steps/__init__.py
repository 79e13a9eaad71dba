"""The steps of which feature chains are made."""
