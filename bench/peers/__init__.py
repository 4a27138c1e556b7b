"""Tenon, the floor and the peers, side by side. Run it with scripts/compare."""
