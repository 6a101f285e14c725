"""A cluster of two nodes. Each is a guest, and the rest runs beside them with no route out."""
