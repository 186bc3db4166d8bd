"""A record and its fields, and how values from files and callers become one."""
