"""What each Python of a copied world runs as it starts."""
