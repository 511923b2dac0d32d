"""The command line. Each command parses options, calls one library function and prints."""

import gc

# Importing torch creates about a million long-lived objects. A higher threshold avoids scanning
# them repeatedly for reference cycles.
gc.set_threshold(100_000)
