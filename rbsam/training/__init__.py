"""The LightningModules and DataModules that learn."""
