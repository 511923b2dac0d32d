"""The inference engine for encoder-decoder models. It needs only torch and transformers."""
