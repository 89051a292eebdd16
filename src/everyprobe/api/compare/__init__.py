"""Which of several representations is best?"""
