"""Readers for multi-article exports of news databases: Nexis, Factiva and TREC."""
