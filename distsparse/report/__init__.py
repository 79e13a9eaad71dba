"""Tables, plots and a page from a result cube."""
