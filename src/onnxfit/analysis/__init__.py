"""What a model costs and what flows through it: MACs, memory, ranges, and where two models part."""
