"""Settings that several configs share."""
