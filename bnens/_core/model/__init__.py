"""Networks, the members that pool them, and the ensemble that combines members."""
