"""Measures every way of adapting, from one site of a labelled data set to another."""
