"""Delivered values as their declared types."""
