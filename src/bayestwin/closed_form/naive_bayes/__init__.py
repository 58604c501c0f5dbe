"""Naive Bayes, exactly: the posterior, and the class probabilities that follow from it."""
