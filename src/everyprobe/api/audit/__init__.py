"""How good is this representation, and what is its blind spot?"""
