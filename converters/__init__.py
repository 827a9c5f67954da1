"""Raw sources to shards, and back."""
