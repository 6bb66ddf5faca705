"""PBS, in two dialects: OpenPBS and Torque."""
