"""The proxy that lets cells reach the hosts on an allow-list, and the rule for which addresses are safe."""
