"""How a model is stored, checked when it is read, and migrated from earlier formats."""
