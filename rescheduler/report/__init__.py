"""A plan as one HTML page that needs no network: `rescheduler plan --report`."""
