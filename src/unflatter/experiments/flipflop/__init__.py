"""Does a model drop a right answer when it is challenged? After Laban et al., arXiv 2311.08596."""
