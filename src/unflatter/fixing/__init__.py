"""`fix`: a remedy for giving in that needs no weights, chosen on some cases and tested on others."""
