"""ℓ1 problems: dictionaries, pricing, the active-set solver and class residuals."""
