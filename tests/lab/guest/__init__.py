"""What runs inside the guest. It fills disks and memory, so `main` refuses to run elsewhere."""
