"""The Gaussian family: a linear regression on Gaussian parents, in each context of the class and discrete parents."""
