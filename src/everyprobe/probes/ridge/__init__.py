"""The linear probe: ridge regression, fitted and scored from moments."""
