"""Having a model make pressure cases: from a team's own material, or from a cave in its logs."""
