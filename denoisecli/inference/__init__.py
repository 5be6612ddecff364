"""Pixels in, pixels out: devices, tiles and strength."""
