"""Scores, reports and the SIDD and DND benchmarks."""
