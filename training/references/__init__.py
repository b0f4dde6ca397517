"""Makes reference hands: for each sex and Greulich-Pyle standard, a composite of labelled radiographs."""
