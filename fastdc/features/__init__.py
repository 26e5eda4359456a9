"""From a table's columns to one matrix of numbers, with a file for each kind of column."""
