"""A rule explained to a person: `explain`, its plots, and the points scorecard."""
