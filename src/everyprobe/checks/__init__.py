"""The checks that give the warnings."""
