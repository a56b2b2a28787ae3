"""The features for data analysis, built on top of the core. The core never imports them."""
