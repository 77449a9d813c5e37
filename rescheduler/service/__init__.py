"""The service behind `rescheduler run`: watches → store → snapshot → plan → moves."""
