"""Searches over typed trees, and what runs them."""
