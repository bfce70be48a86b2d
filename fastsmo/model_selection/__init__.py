"""Many fits on one data set, which share their work."""
