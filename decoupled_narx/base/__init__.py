"""What every layer shares: array checks, size limits, compilation and safe writing."""
