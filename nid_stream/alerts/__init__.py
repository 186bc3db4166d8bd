"""Send alerts for breaking stories, and for articles that match saved searches."""
