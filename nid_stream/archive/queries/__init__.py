"""The SQL behind `Archive`. Nothing here loads NumPy."""
