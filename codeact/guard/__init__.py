"""Risk analysis, policy, rehearsal, the critic, and the gate that joins them."""
