"""Labels with gaps that are missing at random, by EM. docs/method.md gives the rule."""
