"""The inputs and targets of a table, as the matrices that a network takes."""
