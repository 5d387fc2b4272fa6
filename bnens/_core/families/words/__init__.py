"""The Dirichlet-multinomial family: the words of a text, or the columns of a matrix of counts."""
