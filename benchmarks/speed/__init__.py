"""codeact beside its peers and a bare kernel, interleaved in one run."""
