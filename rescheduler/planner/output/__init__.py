"""What a plan says: its moves, reasons, refusals and totals."""
