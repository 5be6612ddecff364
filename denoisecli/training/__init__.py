"""Recipes, data, losses and the training loop."""

from typing import Literal

Loss = Literal["mse", "l1", "sure", "n2n", "esure", "esure-two-pass"]
