"""Rules, with no model, for shortening source sentences and for combining them."""
