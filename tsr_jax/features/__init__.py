"""Descriptors that are computed, not learned, as pure functions of batches of grey images."""
