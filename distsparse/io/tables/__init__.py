"""Tables as they come: their cells, their header, the role of each column, and their values."""
