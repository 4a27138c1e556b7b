"""What scripts/sass does. SASS is the machine code of NVIDIA's GPUs."""
