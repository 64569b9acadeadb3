"""An agent's definition: its graph, its bodies, its limits and its people."""
