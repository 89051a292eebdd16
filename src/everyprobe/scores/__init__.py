"""From the residual matrix to losses, tasks and intervals."""
