"""Slurm, through squeue, sacct, scancel and sinfo."""
