"""Builders and servers that tests share. All their imagery is simulated."""
