"""Works out the kinds of a function's arguments without calling it."""
