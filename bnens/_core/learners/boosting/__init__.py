"""The boosted forest: small tables fitted one after another to what the networks before them get wrong."""
