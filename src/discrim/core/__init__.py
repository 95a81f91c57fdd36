"""Scatters, rules and canonical functions, written against the Array API."""
