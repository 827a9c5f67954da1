"""Shows datasets to people: values as text, statistics, and the page of ``mindrecord view``."""
