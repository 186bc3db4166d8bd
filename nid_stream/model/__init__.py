"""`TopicModel`, and the text, topic and story stages behind it."""
