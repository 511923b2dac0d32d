"""The run directory: settings, shards, receipts and the manifest, locally or on S3."""
