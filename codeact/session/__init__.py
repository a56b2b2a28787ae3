"""`Session`: it runs tasks one after another, streams their events, and exports them."""
