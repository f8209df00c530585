"""Linear probe penalties for reward models, after Papadatos and Freedman, arXiv 2412.00967."""
