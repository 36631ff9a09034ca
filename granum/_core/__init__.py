"""The array class, and all that its operators and indexing need."""
