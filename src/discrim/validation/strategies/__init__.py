"""Refitting, and the faster strategies that give the same results."""
