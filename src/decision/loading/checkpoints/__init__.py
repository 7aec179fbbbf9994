"""From a model's name to a checkpoint on disk, and how each family of checkpoints is read. A file a family."""
