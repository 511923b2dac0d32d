"""Everything that uses Ray: the cluster connection, the Ray Data executor and Ray Train."""
