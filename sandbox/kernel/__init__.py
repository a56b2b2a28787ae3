"""What runs in the kernel process, beside the cells."""
