"""What every folder shares: options, errors, limits and threads."""
