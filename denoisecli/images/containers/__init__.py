"""The byte structures that codec libraries do not carry over: directories, boxes and chunks."""
