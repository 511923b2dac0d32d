"""Speed against peers and against hardware limits: `python -m benchmarks.speed --help`."""
