"""Finding moves: trying them on the model, ordering them, and keeping them within budgets."""
