"""What runs in the child processes. Each reads ``job.json`` in its working folder."""
