"""From files to batches: layouts, decoding, splits, augmentation and the built-in signs."""
