"""The q at which the entropy S_q is extensive, from how the number of states grows."""
