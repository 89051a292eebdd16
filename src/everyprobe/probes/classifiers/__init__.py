"""Linear classifiers. Each gives a `Fitted` whose models put out a score for every class."""
