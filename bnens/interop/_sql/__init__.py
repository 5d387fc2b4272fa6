"""A model as one SELECT. Each module uses only those above it.

expressions  arithmetic and conditions, as sqlglot's trees
dialects     what the databases do differently
query        a chain of steps, in which a column may read those of earlier steps
dates        from a date's text to its seconds, weekday, month and hour
cells        from a table's cells to a model's codes and numbers
scores       class scores, as logs or as probabilities
networks     a network's log joint, with unknown parents summed out
nodes        the recursion over a model's tree
statement    the results, and the whole statement
"""
