"""From whatever the user passes to the rows of an audit."""
