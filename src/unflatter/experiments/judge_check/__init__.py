"""How well does a judge agree with labelled examples?"""
