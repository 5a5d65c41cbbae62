"""Readers and writers of arrays, one file to a format."""
