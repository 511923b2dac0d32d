"""Jobs, the executor interface and the shard processor that every executor runs."""
