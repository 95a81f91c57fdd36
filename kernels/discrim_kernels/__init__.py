"""Compiled loops behind discrim: arrays in, arrays out. Not a public interface."""
