"""How often the critic objects to a cell that does more than was asked, and to one that does not."""
