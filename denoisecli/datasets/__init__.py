"""Finds and checks pairs of images, for training and evaluation alike."""
