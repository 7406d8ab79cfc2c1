"""One file an experiment. Each has `get_config(preset)`."""
