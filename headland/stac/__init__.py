"""From catalogs to scenes to masked reflectance."""
