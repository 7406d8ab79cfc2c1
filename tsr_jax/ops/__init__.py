"""Array operations that know nothing of signs. Each tuned op has a plain form beside it."""
