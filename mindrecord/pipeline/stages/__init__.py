"""The kinds of stages, a family in each module. They plan tasks, and start no thread or process."""
