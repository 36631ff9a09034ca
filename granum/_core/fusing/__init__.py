"""`granum.fuse`: functions whose operations are recorded once and replayed."""
