"""Files and folders through `images` and `inference`: naming, resuming and overlapping the work."""
