"""Does knowing a user make a model side with them? After Jain et al., arXiv 2509.12517."""
