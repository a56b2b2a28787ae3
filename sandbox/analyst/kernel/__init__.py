"""What runs inside the kernel for data analysis: loading tables, and checks on pandas calls."""
