"""What an encoder is trained to do. Each module here is an objective, and has:

- `Config`, its settings;
- `draw_labels(config, rng, class_shares, batch_size)`, the classes of one batch;
- `init(config, key, widths, num_classes)`, parameters of its own, which the model does not keep;
- `loss(config, params, encoder, vectors, labels)`, the loss and a dict of metrics, where `encoder`
  is the bound Flax module and `vectors` is its output;
- optionally `classifier(params)`, its own layer as a softmax head, which the model does keep;
- optionally `SURE_COSINE`, from which a gallery always accepts.
"""
