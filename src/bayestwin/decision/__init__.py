"""Loss and risk, the labelled joint table, and checks that serve any classifier."""
