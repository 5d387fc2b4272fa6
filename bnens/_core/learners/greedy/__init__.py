"""The greedy ADE ensemble: triples that are chosen for what the members so far get wrong."""
