"""The archive: a state's articles, stories, topics and events, in one SQLite file."""
