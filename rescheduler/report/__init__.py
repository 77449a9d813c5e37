"""Shows plans and explanations: as tables for a terminal, or as one HTML page."""
