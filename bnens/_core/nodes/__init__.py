"""A fitted model as a tree of leaves, pools and wrappers."""
