"""Finds deliveries, keeps their bytes, and turns them into typed rows."""
