"""Arguments and results hold arrays inside of lists, tuples and dicts."""


def map_arrays(function, nested, array_type):
    """`nested`, with `function` applied to each array of that type."""
    if isinstance(nested, array_type):
        return function(nested)
    if isinstance(nested, dict):
        return {name: map_arrays(function, item, array_type) for name, item in nested.items()}
    if isinstance(nested, list | tuple):
        make = getattr(nested, "_make", type(nested))
        return make(map_arrays(function, item, array_type) for item in nested)
    return nested
