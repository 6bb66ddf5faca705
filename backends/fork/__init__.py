"""Jobs that are processes on the CE itself."""
