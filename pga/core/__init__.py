"""Types and functions that every layer uses: documents, errors, hashing and progress."""
