"""Speed, measured beside baselines that are first shown to compute the same thing."""
