"""The three ways to eliminate all but the labels: `dense`, `separated` and `landmarks`.

`blocks` cuts a model into the parts that the last two take, and `assembly` picks and joins them.
"""
