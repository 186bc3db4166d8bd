"""Refinement of topics by expectation-maximisation."""
