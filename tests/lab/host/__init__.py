"""Boots the guest and packs what it recorded."""
