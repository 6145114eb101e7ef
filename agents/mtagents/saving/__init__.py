"""Saved agents: the file, the arrays in it, and the migrations from earlier formats."""
