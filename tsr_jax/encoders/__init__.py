"""Networks from normalised images to vectors, as pure Flax modules.

A module here that has a `Config` and an `Encoder` can be named by an experiment. If its config
is `frozen`, the encoder's `fixed` stage, whose weights are `backbone`, runs once on each training
image, and only `after_fixed` trains. If it has `fit(config, images)`, which gives its variables,
it needs no objective.
"""
