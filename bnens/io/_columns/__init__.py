"""From cells to values: what each column holds, and the rule that converts it."""
