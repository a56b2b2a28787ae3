"""Questions with known answers, put to codeact and to smolagents with the same real model."""
