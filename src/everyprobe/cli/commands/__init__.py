"""One file for each command. Each imports its work only when it runs, to keep --help quick."""
