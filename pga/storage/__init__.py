"""Files in a local directory or on S3, behind one interface."""
