"""Asks codeact and smolagents the same questions with the same real model, and checks their answers."""
