"""Operators on any column."""
