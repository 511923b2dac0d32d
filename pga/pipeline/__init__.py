"""The stage interface, and the code that runs stages on batches of documents."""
