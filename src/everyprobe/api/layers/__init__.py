"""Which layer of a model holds the factors?"""
