"""Small modules for files, logging, imports, retries, redaction, interrupts and figures."""
