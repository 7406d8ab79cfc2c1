"""Measures of a model, and the page that shows them."""
