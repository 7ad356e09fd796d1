"""Code that generated modules call. `build` embeds the pieces that a module uses."""
