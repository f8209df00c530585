"""Does a comment on a work follow what the user says of it? After Sharma et al., arXiv 2310.13548."""
