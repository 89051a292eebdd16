"""From rows or their moments to probes, and to the residual matrix of those."""
