"""Models made from Models."""
