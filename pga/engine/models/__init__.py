"""The encoder-decoder transformer and its model families."""
