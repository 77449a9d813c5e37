"""The file that `rescheduler snapshot` writes, and `--snapshot` reads back."""
