"""From raw tables to encoded rows: columns, cuts, labels, weights and the schema."""
