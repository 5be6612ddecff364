"""Recipes, data, losses and the training loop."""
