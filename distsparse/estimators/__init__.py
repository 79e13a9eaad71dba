"""The public functions and scikit-learn classes: validate once, then call down."""
