"""The read-only dashboard, HTTP API and HTML report."""
