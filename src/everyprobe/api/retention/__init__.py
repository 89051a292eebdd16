"""What does a cheaper or newer embedding keep of the one that I have?"""
