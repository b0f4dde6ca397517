"""The network that gives the radius and ulna, the carpals and the fingers an age each."""
