"""`rescheduler run`: watches → store → snapshot → plan → moves."""
