"""The checks of `rescheduler doctor`. They read, ask and dry-run, and store nothing."""
