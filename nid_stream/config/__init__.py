"""Typed settings for the library, the command line and the config file.

A group of settings is a frozen dataclass derived from `schema.Settings`. To add a setting, add one
field made by `schema.declare_setting`: its option, environment variable, config key and keyword
of `nid_stream.learn` follow from it. This package imports only the standard library, `errors` and
`utils.redaction`, so that `--help` starts quickly.
"""
