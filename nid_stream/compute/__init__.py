"""Kernel compilation, vectorisation and threading. No topic mathematics."""
