"""Compares evictcast with the kubelet, from recordings alone."""
