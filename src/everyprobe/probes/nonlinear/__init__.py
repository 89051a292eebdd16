"""The other values of the option `probe`, a file each."""
