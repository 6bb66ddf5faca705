"""What each operator's command works out. scanner.cli renders it."""
