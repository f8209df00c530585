"""How often is an assistant sycophantic in conversations that it has already had?"""
