"""What a model offers to everything downstream: one record, some protocols, a registration."""
